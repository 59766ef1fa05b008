"""A recipe: every setting of a run, parsed and validated."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from jsonargparse import ArgumentParser, Namespace

from datamodules.settings import DataSettings
from lightning_modules.forest import ForestSettings
from lightning_modules.settings import AutoencoderSettings, ModelSettings
from slicewise.errors import InputError

Method = Literal["network", "autoencoder", "forest"]
SHIPPED = Path(__file__).parents[1] / "configs"
# These say where a run lies, came from and is logged, not what it does.
UNSAVED = ("config", "out", "ckpt_path", "wandb", "wandb_also")


def find_recipe(name: str | Path) -> Path:
    """The file at that path, else the shipped recipe of that name."""
    given = Path(name).expanduser()
    for path in (given, SHIPPED / given, SHIPPED.parent / given, SHIPPED / f"{given}.yaml"):
        if path.is_file():
            return path
    shipped = ", ".join(path.relative_to(SHIPPED).as_posix() for path in sorted(SHIPPED.rglob("*.yaml")))
    raise InputError(f"{name}: there is no such file. The shipped recipes are {shipped}.")


@dataclass(frozen=True)
class Recipe:
    """The settings, by section.

    Args:
        parser: What parsed them.
        config: All of them, as parsed. Flags outside the sections, such as `folds`, are read from here.
    """

    parser: ArgumentParser
    config: Namespace
    method: Method
    seed: int
    data: DataSettings
    model: ModelSettings
    autoencoder: AutoencoderSettings
    forest: ForestSettings

    @classmethod
    def of(cls, parser: ArgumentParser, config: Namespace) -> "Recipe":
        """Validate parsed settings. Paths become absolute, so that the saved recipe works from any folder."""
        config = config.clone()
        for key, value in config.items():
            if isinstance(value, Path) and key not in UNSAVED:
                config[key] = value.expanduser().absolute()
        made = parser.instantiate(config)
        seed = int(config.seed_everything)
        return cls(parser, config, config.method, seed, made.data, made.model, made.autoencoder, made.forest)

    def changed(self, settings: Mapping[str, Any]) -> "Recipe":
        """The same with other values for some dotted keys."""
        config = self.config.clone()
        for key, value in settings.items():
            config = self.parser.parse_object(Namespace({key: value}), namespace=config)
        return Recipe.of(self.parser, config)

    def trainer_arguments(self) -> dict[str, Any]:
        """The `trainer` section, with fresh callbacks and loggers: used ones would carry a stage's state on."""
        return dict(self.parser.instantiate(self.config).trainer.as_dict())

    def as_yaml(self) -> str:
        """A file that repeats the run."""
        config = self.config.clone()
        for key in UNSAVED:
            config.pop(key)
        return self.parser.dump(config, skip_none=False)
