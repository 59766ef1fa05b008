"""The command line: picks a command, and imports only what that command needs."""

import signal
import sys
from importlib import import_module
from io import TextIOWrapper

COMMANDS = {
    "index": "list a DICOM export's series, join a label sheet and write a manifest",
    "check": "find unreadable scans, duplicates and shortcuts in a cohort",
    "fit": "train a recipe on one split by patient, and score its test patients",
    "validate": "score a model on its run's validation cases",
    "test": "score a model on its run's test cases, or on the cohort of --data.root",
    "crossval": "cross-validate a recipe by patient; the model is the folds' ensemble",
    "sweep": "try the settings of a W&B sweep file, with no account, and score the best",
    "adapt": "fit a model to another hospital with 10 to 30 labelled cases, and score before and after",
    "report": "make a run's report again, with new subgroups and no training",
    "compare": "put runs, other tools' predictions or readings side by side, with paired intervals",
    "predict": "apply a model to scans",
    "radiomics": "write a cohort's radiomic features as a table",
    "export": "write a network model as ONNX",
    "cache": "show the cache's size, or clear it",
}
# These take LightningCLI's flags. Each of the others is the function of its name, in the module of its name.
RECIPE_COMMANDS = ("fit", "validate", "test", "crossval", "sweep", "adapt")
USAGE = "\n".join(
    [
        "usage: slicewise COMMAND [--help] ...\n",
        "Train and apply classifiers of brain MRI. For research, not diagnosis.\n",
        *(f"  {name:<10} {summary}" for name, summary in COMMANDS.items()),
        "\nTry it on synthetic scans: slicewise fit --config screening.yaml",
    ]
)


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        print(USAGE)
        return 0

    from slicewise.commands.arguments import call
    from slicewise.console import say_error
    from slicewise.errors import InputError
    from slicewise.memory import keep_freed_memory

    if name not in COMMANDS:
        say_error(f"there is no command '{name}'. Choose one of: {', '.join(COMMANDS)}.")
        return 2
    if isinstance(sys.stdout, TextIOWrapper):
        # A label that the terminal cannot show must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_freed_memory()
    # A class_path may name a file in the working folder. Last in the path, that hides no installed package.
    sys.path += [""] * ("" not in sys.path)
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        if name in RECIPE_COMMANDS:
            import_module("slicewise.commands.recipes").run(name, rest)
        else:
            call(getattr(import_module(f"slicewise.commands.{name}"), name), rest)
    except (InputError, OSError, KeyboardInterrupt, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code != 128 + signal.SIGTERM:
            raise
        say_error(
            "\n".join(
                [str(error) if isinstance(error, Exception) else "Interrupted.", *getattr(error, "__notes__", ())]
            )
        )
        return 1 if isinstance(error, Exception) else getattr(error, "code", 128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0
