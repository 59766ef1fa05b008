"""The LightningCLI subclass: from a command line to a recipe."""

import logging
import sys
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from jsonargparse import Namespace
from jsonargparse.typing import Path_fr
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from datamodules.settings import DataSettings
from experiments.commands import BriefErrors
from experiments.recipe import Method, Recipe, find_recipe
from lightning_modules.forest import ForestSettings
from lightning_modules.settings import AutoencoderSettings, ModelSettings
from slicewise.errors import InputError

TRAINER_DEFAULTS = {"max_epochs": 30, "devices": 1, "logger": False, "num_sanity_val_steps": 0}


class Parser(BriefErrors, LightningArgumentParser):
    """LightningCLI's parser with short errors."""

    def parse_path(self, path: str | PathLike, *_: Any, **options: Any) -> Namespace:
        """A recipe is UTF-8. jsonargparse would read it in the locale's encoding, and garble a label."""
        try:
            text = Path(path).read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        with Path_fr(path).relative_path_context():
            return self.parse_string(text, path, **options)


class SlicewiseCLI(LightningCLI):
    """Only parses. A run has many stages and folds, and each gets a module, data and Trainer of its own."""

    def __init__(self, command: str, description: str, arguments: list[str]) -> None:
        super().__init__(
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": f"slicewise {command}", "description": description, "dump_header": None},
            args=arguments,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=Path | None, help="The run's folder. Without it, a new one under runs/.")
        parser.add_argument(
            "--ckpt_path",
            type=Path | None,
            help="To resume, RUN/checkpoints/last.ckpt. To validate or test, RUN/model.ckpt.",
        )
        parser.add_argument("--method", type=Method, default="network", help="What is trained.")
        parser.add_argument(
            "--folds",
            type=int | str | None,
            help="For crossval: how many folds, or the column that holds them, such as site. Without it or "
            "--repeats, the manifest's `fold` column, else 5.",
        )
        parser.add_argument("--repeats", type=int | None, help="For crossval: how many random splits.")
        parser.add_argument("--report", type=bool, default=True, help="Write report.html, figures and tables.")
        parser.add_argument(
            "--sweep", type=dict | None, help="A W&B sweep file, whose settings are chosen among inside each split."
        )
        parser.add_argument(
            "--wandb", type=bool, nargs="?", const=True, default=False, help="Log settings, curves and figures to W&B."
        )
        parser.add_argument(
            "--wandb_also",
            type=list[Literal["names", "report"]],
            default=[],
            help="Also send names (paths, labels, columns and folds) or the report, with its scans and case IDs.",
        )
        parser.add_class_arguments(DataSettings, "data")
        parser.add_class_arguments(ModelSettings, "model")
        parser.add_class_arguments(AutoencoderSettings, "autoencoder")
        parser.add_class_arguments(ForestSettings, "forest")
        parser.add_lightning_class_args(self.trainer_class, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in self.trainer_defaults.items()})

    def instantiate_classes(self) -> None:
        self.recipe = Recipe.of(self.parser, self.config)


def parse_recipe(command: str, description: str, arguments: list[str], base: Path | None = None) -> Recipe:
    """Parse a training or evaluation command. A flag beats a recipe wherever it stands.

    Args:
        command: Its name.
        description: What it does, for --help.
        arguments: The command line after the name.
        base: A run's config.yaml, which takes the place of any --config.
    """
    _silence_libraries()
    recipes, flags = take_flag(arguments, "--config", "-c")
    files = [base] if base else [find_recipe(name) for name in recipes]
    return SlicewiseCLI(command, description, [*(f"--config={file}" for file in files), *flags]).recipe


def take_flag(arguments: list[str], *names: str) -> tuple[list[str], list[str]]:
    """The values given to a flag, and the rest of the command line."""
    values, rest, remaining = [], [], iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in names:
            values.append(value if equals else next(remaining, ""))
        else:
            rest.append(argument)
    return values, rest


def _silence_libraries() -> None:
    for name in ("pytorch_lightning", "lightning_fabric", "huggingface_hub", "timm", "torch"):
        logging.getLogger(name).setLevel(logging.ERROR)
    # Python's own -W option and PYTHONWARNINGS bring warnings back.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
