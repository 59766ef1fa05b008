"""`fit`, `crossval`, `sweep`, `validate`, `test` and `adapt`, which all take LightningCLI's flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slicewise.cohorts.leaks import ADAPTED, run_of
from slicewise.commands.arguments import import_plugin, take_flag
from slicewise.commands.parsing import cohort_flags, parse_recipe
from slicewise.commands.sweep_files import with_sweep
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.training.adapting import adapt
from slicewise.training.quiet import quiet_libraries
from slicewise.training.recipe import Recipe, find_recipe
from slicewise.training.run_folder import CONFIG, MODEL, PROVENANCE, RUNS, Run, folder_of
from slicewise.training.runs import train
from slicewise.training.testing import evaluate
from slicewise.training.tracking import agent_trial
from slicewise.training.usage import USES, is_among, unused_by


@quiet_libraries()
def run(command: str, arguments: list[str], objects: Mapping[str, Any] | None = None) -> Run:
    """Parse one of those commands, and run it. `objects` are settings that came from Python, by dotted name."""
    for name in take_flag(arguments, "--plugin")[0]:
        import_plugin(name)
    checkpoint = next((Path(path).expanduser() for path in reversed(take_flag(arguments, "--ckpt_path")[0])), None)
    if command in ("validate", "test"):
        return _evaluate(command, arguments, checkpoint)
    if command == "adapt":
        return _adapt(arguments, checkpoint)
    if command == "sweep" and arguments and not arguments[0].startswith("-"):
        arguments = ["--sweep", *arguments]
    elif command == "sweep" and not take_flag(arguments, "-h", "--help", "--ckpt_path", "--sweep")[0]:
        raise InputError("Name the sweep file first, as in `slicewise sweep sweeps/screening.yaml --data.root COHORT`.")
    (sweeps, rest), swept, own = take_flag(arguments, "--sweep"), "fit", arguments
    if sweeps and sweeps[-1] != "null":
        # A run that resumes has its sweep in its config.yaml.
        swept, arguments = (swept, rest) if checkpoint else with_sweep(sweeps[-1], rest)
    names, flags = take_flag(arguments, "--config", "-c")
    files = [find_recipe(name) for name in names]
    if checkpoint:
        if checkpoint.name == MODEL or not (folder_of(checkpoint) / PROVENANCE).is_file():
            raise InputError(f"--ckpt_path is {checkpoint}. To resume, give a run's checkpoints/last.ckpt.")
        if files or sweeps:
            say(f"The run's own {CONFIG} takes the place of the recipe or sweep file.")
        files = [folder_of(checkpoint) / CONFIG]
    recipe, command = parse_recipe(command, files, flags, objects), swept if command == "sweep" else command
    _refuse_unused(recipe, USES[recipe.method], f"--method {recipe.method}")
    if command == "fit" and recipe.flags & {"folds", "repeats"}:
        raise InputError("--folds and --repeats are for `slicewise crossval`. `fit` makes one split.")
    if command == "crossval" and recipe.method == "autoencoder":
        raise InputError("An autoencoder has no classes to cross-validate. Train it with `slicewise fit`.")
    if command == "crossval" and recipe.config.folds is not None and recipe.config.repeats is not None:
        raise InputError("Give --folds or --repeats, not both. If the recipe sets one, pass it as null.")
    for key in sorted(recipe.flags):
        if (reason := unused_by(recipe, key, command)) and take_flag(own, f"--{key}")[0]:
            say(f"--{key} has no effect, because {reason}.")
    if trial := agent_trial():
        recipe = recipe.changed({"out": str((recipe.config.out or RUNS / "agent") / trial)})
    return train(command, recipe)


def _evaluate(command: str, arguments: list[str], checkpoint: Path | None) -> Run:
    names, flags = take_flag(arguments, "--config", "-c")
    recipe = parse_recipe(command, [find_recipe(name) for name in names], flags)
    if checkpoint is None:
        raise InputError(f"`{command}` needs a model: --ckpt_path RUN/model.ckpt.")
    if recipe.data.root or "data.demo" in recipe.flags:
        _refuse_unused(recipe, USES["another cohort"], f"`{command}`, which applies the model as it is")
        return evaluate(command, recipe, external=True)
    if checkpoint.exists() and not run_of(checkpoint):
        raise InputError(f"{checkpoint} does not lie in its run's folder. Name a cohort with --data.root.")
    _refuse_unused(recipe, USES["own cases"], f"`{command}` with no --data.root, which keeps the run's own settings")
    if not checkpoint.exists():
        raise InputError(f"{checkpoint}: there is no such file. Give the model.ckpt in a run's folder.")
    if (folder_of(checkpoint) / ADAPTED).is_file():
        raise InputError(f"{checkpoint} has learned from every case of its run. Name another cohort with --data.root.")
    if names:
        say(f"The run's own {CONFIG} takes the place of the recipe.")
    # Only its cohort counts. The run may have used classes, or hardware, that are not at hand.
    earlier = cohort_flags(folder_of(checkpoint) / CONFIG)
    return evaluate(command, parse_recipe(command, [], [*earlier, *flags]), external=False)


def _adapt(arguments: list[str], checkpoint: Path | None) -> Run:
    if take_flag(arguments, "--config", "-c")[0]:
        raise InputError("--config is not used by `adapt`, which takes its settings from the model. Leave it out.")
    recipe = parse_recipe("adapt", [], arguments)
    if checkpoint is None or not (recipe.data.root or "data.demo" in recipe.flags):
        raise InputError("`adapt` needs a model and labelled cases: --ckpt_path RUN/model.ckpt --data.root COHORT.")
    _refuse_unused(recipe, USES["adapt"], "`adapt`")
    return adapt(recipe.changed({"trainer.accelerator": "cpu"}))


def _refuse_unused(recipe: Recipe, used: str, who: str) -> None:
    # A whole section may be given at once, as in --data FILE.
    if unused := sorted(key for key in recipe.flags if not is_among(key, used) and f" {key}." not in used):
        raise InputError(f"--{unused[0]} is not used by {who}. Leave it out.")
