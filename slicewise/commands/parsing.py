"""The LightningCLI subclass: from a command line to a recipe."""

import json
import re
from argparse import SUPPRESS
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml
from jsonargparse import Namespace
from jsonargparse.typing import Path_fr
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from slicewise.commands import COMMANDS
from slicewise.commands.arguments import PLUGIN, BriefErrors
from slicewise.datamodules import CohortDataModule
from slicewise.errors import InputError
from slicewise.lightning_modules import Autoencoder, ForestClassifier, SequenceClassifier
from slicewise.training.recipe import SHARED, Recipe
from slicewise.training.usage import USES, is_among

TRAINER_DEFAULTS = {"max_epochs": 30, "devices": 1, "logger": False, "num_sanity_val_steps": 0}
SECTIONS = {
    "data": (CohortDataModule, {"seed", "strict"}),
    "model": (SequenceClassifier, {"autoencoder"}),
    "autoencoder": (Autoencoder, set()),
    "forest": (ForestClassifier, set(SHARED)),
}
OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "out": (Path | None, None, "The run's folder. Without it, a new one under runs/."),
    "ckpt_path": (
        Path | None,
        None,
        "To resume, RUN/checkpoints/last.ckpt. To validate, test or adapt, RUN/model.ckpt.",
    ),
    "plugin": (str | None, None, PLUGIN),
    "method": (Literal["network", "autoencoder", "forest"], "network", "What is trained."),
    "folds": (
        int | str | None,
        None,
        "How many, or their column, such as site. Without it, the `fold` column, else 5.",
    ),
    "repeats": (int | None, None, "For crossval: how many random splits, in place of folds."),
    "report": (bool, True, "Write report.html, figures and tables."),
    "sweep": (dict | None, None, "A W&B sweep file, whose settings are chosen among inside each split."),
    "objects": (dict[str, str], {}, "Written by a run: the settings that it was given as Python objects."),
    "wandb_also": (list[Literal["names", "report"]], [], "Also send paths and labels, or the report with its scans."),
}
# These hold a user's words, which YAML would turn into other values: `no`, `off`, `010`.
WORDS = re.compile(r"data\.(classes|exclude|positive|modalities|by|covariates|label_column)\b.*")

# One word will do for a list of them.
LISTS = ("--data.exclude", "--data.modalities", "--data.by", "--data.covariates")


class Parser(BriefErrors, LightningArgumentParser):
    """LightningCLI's parser, with short errors that name the recipe at fault."""

    def parse_path(self, path: str | PathLike, *_: Any, **options: Any) -> Namespace:
        try:
            # jsonargparse would read it in the locale's encoding, and garble a label.
            text = Path(path).read_text("utf-8-sig")
            with Path_fr(path).relative_path_context():
                return self.parse_string(_as_typed(text), path, **options)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


class SlicewiseCLI(LightningCLI):
    """Only parses. A run has many stages and folds, and each gets a module, data and Trainer of its own."""

    def __init__(self, command: str, arguments: list[str]) -> None:
        words = {
            "prog": f"slicewise {command}",
            "description": f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        }
        self.command = command
        off: dict[str, Any] = dict.fromkeys(("run", "auto_configure_optimizers", "load_from_checkpoint_support"), False)
        super().__init__(seed_everything_default=0, parser_class=Parser, parser_kwargs=words, args=arguments, **off)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name, (kind, default, text) in OPTIONS.items():
            parser.add_argument(f"--{name}", type=kind, default=default, help=text)
        parser.add_argument("--wandb", type=bool, nargs="?", const=True, default=False, help="Log to W&B.")
        for name, (kind, skipped) in SECTIONS.items():
            parser.add_class_arguments(kind, name, skip=skipped, instantiate=False)
        parser.add_lightning_class_args(self.trainer_class, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if self.command == "adapt":
            # It refuses all but a few of the flags, so its help leaves the others out.
            for action in parser._actions:
                action.help = action.help if is_among(action.dest, USES["adapt"]) else SUPPRESS
            for group in parser._action_groups:
                group.title = group.description = None
        super().parse_arguments(parser, args)

    def _set_seed(self) -> None:
        """The DataModule carries the seed, so the process's own is left alone."""

    def instantiate_classes(self) -> None:
        """`Recipe` does."""


def parse_recipe(
    command: str, files: Sequence[Path], arguments: Sequence[str], objects: Mapping[str, Any] | None = None
) -> Recipe:
    """The settings of some recipes, then flags, which beat them wherever they stand, then Python objects."""
    typed, names = [], set(objects or ())
    for before, word in zip(["", *arguments], arguments, strict=False):
        name, equals, value = word.partition("=") if word.startswith("--") else (before, "", word)
        key = name.removeprefix("--").rstrip("+")
        if word.startswith("--"):
            names.add(".".join(key.split(".")[:2]))
        if name in LISTS and value and not value.lstrip().startswith(("[", "null")):
            value = f"[{value}]"
        if value.lstrip().startswith(("[", "{")) and (key in (*SECTIONS, "trainer") or WORDS.fullmatch(key)):
            word = name * bool(equals) + equals + (value := _as_typed(value, key))
            names |= set() if "." in key else {f"{key}.{each}" for each in yaml.load(value, yaml.BaseLoader)}
        typed.append(word)
    try:
        cli = SlicewiseCLI(command, [*(f"--config={file}" for file in files), *typed])
        return Recipe(cli.parser, cli.config, frozenset(names), objects or {})
    except InputError as error:
        if stray := re.match("unrecognized arguments: (.)", str(error)):
            hint = "" if stray[1] == "-" else " Give several values as one list, as in '[age, sex]'."
            raise InputError(f"{error}{hint}") from error
        blamed = any(str(each) in str(error) for each in [*files, *names - {"data", "model", "out"}]) or not files
        raise InputError(str(error) if blamed else f"{', '.join(map(str, files))}: {error}") from error


def cohort_flags(config: Path) -> list[str]:
    """The flags that open the cohort of a run's config.yaml as it did."""
    try:
        saved = yaml.safe_load(_as_typed(config.read_text("utf-8-sig")))
        return [
            f"--seed_everything={saved['seed_everything']}",
            f"--data={json.dumps(saved['data'] | {'transform': None})}",
        ]
    except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{config} is damaged. Restore it, or name a cohort with --data.root.") from error


def _as_typed(text: str, key: str = "") -> str:
    """The YAML of a recipe, or of the setting `key`, with each of the user's words marked as text."""

    def mark(node: yaml.Node, key: str, depth: int) -> None:
        if isinstance(node, yaml.ScalarNode):
            if WORDS.fullmatch(key) and not (node.tag.endswith(":null") and (key.count(".") == 1 or not node.value)):
                node.tag, node.style = "tag:yaml.org,2002:str", '"'
        elif depth > 20:
            raise InputError("it is nested too deeply, or holds itself.")
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                mark(item, f"{key}.item", depth + 1)
        else:
            names = [str(name.value) for name, _ in node.value]
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"`{twice[0]}` stands twice in {key or 'the recipe'}. Join the two.")
            for name, item in node.value:
                mark(name, f"{key}.name", depth + 1)
                mark(item, f"{key}.{name.value}".lstrip("."), depth + 1)
        if key in ("", *SECTIONS, "trainer") and not isinstance(node, yaml.MappingNode):
            raise InputError(f"{f'`{key}`' if key else 'a recipe'} must hold settings, each as `name: value`.")

    try:
        # A no-break space, as from a web page, would be part of a setting's name.
        root = yaml.compose(text.replace("\xa0", " "), yaml.SafeLoader) or yaml.ScalarNode("", "")
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{f'--{key}' if key else 'it'} is not valid YAML: {error}") from error
    mark(root, key, 0)
    return str(yaml.serialize(root, allow_unicode=True))
