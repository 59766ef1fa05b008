"""The autoencoder that a run uses: named by the recipe, left in the cache by an earlier run, or trained now."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from datamodules.batches import Loading
from datamodules.slices import SliceDataModule
from experiments.recipe import Recipe
from experiments.stages import Curve, Stages
from experiments.study import Study
from lightning_modules.autoencoder import AutoencoderModule
from slicewise.cohorts.splits import Split
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.imaging.cache import cache_key, entry_path, store
from slicewise.imaging.preprocessing import Preprocessing
from slicewise.inference.model_file import read_model_file, write_model_file
from slicewise.inference.network_scorer import weights_of
from slicewise.networks.autoencoder import Autoencoder
from slicewise.networks.classifier import AUTOENCODER

EXAMPLES = 6
# These Trainer settings change what an autoencoder learns.
SHAPING = (
    "max_steps",
    "max_time",
    "limit_train_batches",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "fast_dev_run",
)


@dataclass(frozen=True, eq=False)
class TrainedAutoencoder:
    """An autoencoder with what it learned from.

    Args:
        weights: Of the whole network.
        growth: Of its dense layers.
        preprocessing: Of its slices.
        seen: Fingerprints of its training and validation scans.
        synthetic: Whether they were phantoms.
        curve: Its learning curve.
    """

    weights: dict[str, torch.Tensor]
    growth: int
    preprocessing: Preprocessing
    seen: np.ndarray
    synthetic: bool
    curve: Curve

    @property
    def encoder_weights(self) -> dict[str, torch.Tensor]:
        return {
            name.removeprefix("encoder."): each for name, each in self.weights.items() if name.startswith("encoder.")
        }

    def suited(self, wanted: Preprocessing, sized: bool) -> Preprocessing:
        """A run's preprocessing, with this autoencoder's order of modalities and, unless `sized`, its slice size."""
        own = self.preprocessing
        # With one modality on each side, names do not count: a manifest's plain `image` column has none.
        if set(own.modalities) != set(wanted.modalities) and not len(own.modalities) == len(wanted.modalities) == 1:
            raise InputError(
                f"The autoencoder reads {', '.join(own.modalities)}, but this run has {', '.join(wanted.modalities)}. "
                "Set --data.modalities to match."
            )
        modalities = own.modalities if len(own.modalities) > 1 else wanted.modalities
        return replace(wanted, modalities=modalities, size=wanted.size if sized else own.size)

    def reconstructions(self, study: Study, split: Split) -> tuple[np.ndarray, np.ndarray] | None:
        """The middle slices of a few cases that it did not learn from, and what it makes of them."""
        if study.preprocessing.size != self.preprocessing.size:
            return None
        network = Autoencoder(len(self.preprocessing.modalities), self.preprocessing.size, self.growth)
        network.load_state_dict(self.weights)
        cases = split.test + split.val or split.train
        stacks = [study.pixels(case) for case in cases[:: max(1, len(cases) // EXAMPLES)][:EXAMPLES]]
        slices = np.stack([stack[len(stack) // 2] for stack in stacks]).astype(np.float32)
        with torch.no_grad():
            return slices[:, 0], network.eval()(torch.from_numpy(slices))[:, 0].clamp(0, 1).numpy()

    def save(self, path: Path) -> None:
        """Write it as a model file, for other recipes to name."""
        contents = {"autoencoder": self.weights, "growth": self.growth, "synthetic": self.synthetic}
        write_model_file(
            path, contents | {"preprocessing": asdict(self.preprocessing), "seen": torch.tensor(self.seen)}
        )


def named_autoencoder(recipe: Recipe) -> TrainedAutoencoder | None:
    """The one that `--autoencoder.weights` names, where the recipe has a use for it."""
    path = recipe.autoencoder.weights
    if path is None or recipe.method != "network" or recipe.model.encoder != AUTOENCODER:
        return None
    file = read_model_file(path)
    if "autoencoder" not in file:
        raise InputError(f"{path} is a classifier. Give --autoencoder.weights the model.ckpt of autoencoder.yaml.")
    preprocessing = Preprocessing(**file["preprocessing"])
    return TrainedAutoencoder(
        file["autoencoder"], file["growth"], preprocessing, file["seen"].numpy(), file["synthetic"], []
    )


def obtain_autoencoder(study: Study, split: Split, stages: Stages) -> TrainedAutoencoder:
    """The autoencoder for a split. One that is trained here sees its training patients only."""
    recipe = stages.recipe
    if named := named_autoencoder(recipe):
        return named
    trained = stages.remembered(f"autoencoder {_key(study, split, stages)}", lambda: _reused(study, split, stages))
    curve = [point | {"fold": split.fold} for point in trained["curve"]]
    seen, synthetic = study.fingerprints(split.train + split.val), study.task.cohort.synthetic
    return TrainedAutoencoder(
        trained["weights"], recipe.autoencoder.growth, study.preprocessing, seen, synthetic, curve
    )


def _epochs(recipe: Recipe) -> int:
    return int(recipe.config.trainer.max_epochs if recipe.method == "autoencoder" else recipe.autoencoder.epochs)


def _key(study: Study, split: Split, stages: Stages) -> str:
    recipe = stages.recipe
    cases = [[study.key(case) for case in part] for part in (split.train, split.val)]
    trainer = [str(recipe.config.trainer[name]) for name in SHAPING]
    settings = asdict(replace(recipe.autoencoder, weights=None, epochs=_epochs(recipe)))
    return cache_key(cases, settings, recipe.data.augment, recipe.seed, trainer)


def _reused(study: Study, split: Split, stages: Stages) -> dict[str, Any]:
    """From the cache, where it is put on first use."""
    # A run that resumes on other hardware keeps its own autoencoder, so only the cache's key covers that.
    hardware = [str(stages.half), stages.ranks.fabric.world_size]
    name, trained = f"{cache_key(_key(study, split, stages), hardware)}.pt", None
    with suppress(OSError, RuntimeError, EOFError):
        trained = torch.load(entry_path("autoencoders", name), weights_only=True)
    if trained := stages.ranks.agreed(trained):
        if not stages.quiet:
            say("Reusing the autoencoder of an earlier run on the same training cases")
        return dict(trained)
    trained = _train(study, split, stages)
    if stages.ranks.first:
        store("autoencoders", name, lambda file: torch.save(trained, file))
    return trained


def _train(study: Study, split: Split, stages: Stages) -> dict[str, Any]:
    recipe, settings, shape = stages.recipe, stages.recipe.autoencoder, study.preprocessing
    torch.manual_seed(recipe.seed)
    network = Autoencoder(len(shape.modalities), shape.size, settings.growth, settings.dropout)
    loading = Loading(recipe.seed, settings.batch_size, recipe.data.num_workers)
    mirror = recipe.data.augment and shape.plane != "sagittal"
    data = SliceDataModule(split, study.pixels, settings.slices_per_epoch, mirror, loading)
    module = AutoencoderModule(network, settings)
    curve = stages.train("autoencoder", split.fold, module, data, settings.patience, max_epochs=_epochs(recipe))
    return {"weights": weights_of(network), "curve": curve}


def autoencoder_methods(recipe: Recipe) -> str:
    """A sentence for the report."""
    settings = recipe.autoencoder
    if settings.weights and recipe.method == "network":
        return "The encoder was that of a DenseNet autoencoder trained beforehand; no patient it had seen was scored."
    return (
        f"A DenseNet autoencoder (four blocks of five layers, growth rate {settings.growth}, 128 numbers a slice) "
        f"was trained on the training patients' slices to minimise squared error, for at most {_epochs(recipe)} epochs "
        f"of at most {settings.slices_per_epoch} slices (Adam, peak learning rate {settings.learning_rate:g}, "
        f"batches of {settings.batch_size})."
    )
