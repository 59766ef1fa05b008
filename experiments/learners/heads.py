"""Train a head, on a frozen encoder's features or together with the encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning_fabric.utilities import move_data_to_device

from datamodules.batches import Loading
from datamodules.features import FeatureInputs
from datamodules.painting import Painter
from datamodules.sequences import Roles, SequenceDataModule, SliceInputs
from experiments.ranks import Ranks
from experiments.stages import Diverged, Stages
from lightning_modules.sequence_classifier import FinetunedClassifier, SequenceClassifier
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import Split
from slicewise.inference.features import FrozenFeatures
from slicewise.inference.network_scorer import weights_of
from slicewise.networks.classifier import Classifier, Readout

# Features are standardised by about this many training cases, and at most this many rows of each batch.
STANDARDISING_CASES, STANDARDISING_ROWS = 96, 4096


def feature_inputs(classifier: Classifier, slices: SliceInputs, copies: int, stages: Stages) -> FeatureInputs:
    """Cached features, in the precision that suits the device."""
    # On a CPU the cases' own features are float32, so that scoring the test cases can share them.
    plain = FrozenFeatures(classifier, stages.half if stages.ranks.device.type == "cuda" else None)
    return FeatureInputs(slices, plain, FrozenFeatures(classifier, stages.half), copies)


def train_frozen(
    stage: str,
    split: Split,
    readout: Readout,
    inputs: FeatureInputs,
    roles: Roles,
    stages: Stages,
    painter: Painter | None = None,
) -> dict[str, Any]:
    """Encode what is not in the cache, then train. Gives the `readout`, its `curve` and its held-out `logits`."""
    ranks, recipe, painted = stages.ranks, stages.recipe, None
    _encode(inputs, roles.cases, ranks, "Encoding")
    _encode(inputs, split.train, ranks, "Encoding copies", copies=True)
    if painter:
        slices = replace(inputs.slices, pixels=painter.pixels, mirror=False)
        features = FeatureInputs(slices, inputs.augmented, inputs.augmented, copies=0)
        _encode(features, split.train, ranks, "Encoding painted lesions")
        painted = partial(painter.marked, features)
    module = SequenceClassifier(readout, recipe.model, roles.counts)
    batch_size = recipe.data.batch_size_for(inputs.plain.classifier.architecture.max_slices)
    data = SequenceDataModule(roles, inputs, Loading(recipe.seed, batch_size, 0), painted)
    # A head on the slices' codes is too small to gain from mixed precision on a CPU.
    plain = ranks.device.type == "cpu" and recipe.config.trainer.precision is None and not readout.head.reads_patches
    return _train(stage, split, module, data, stages, **({"precision": "32-true"} if plain else {}))


def train_together(
    split: Split, classifier: Classifier, inputs: SliceInputs, roles: Roles, stages: Stages, painter: Painter | None
) -> dict[str, Any]:
    """Like `train_frozen`, from slices. Gives the `encoder` too."""
    recipe = stages.recipe
    module = FinetunedClassifier(classifier, recipe.model, roles.counts)
    batch_size = recipe.data.batch_size_for(classifier.architecture.max_slices)
    painted = None
    if painter:
        painted = partial(painter.marked, replace(inputs, pixels=painter.pixels, augmentation=None, mirror=False))
    data = SequenceDataModule(roles, inputs, Loading(recipe.seed, batch_size, recipe.data.num_workers), painted)
    return _train("encoder and head", split, module, data, stages) | {"encoder": weights_of(classifier.encoder)}


def _encode(inputs: FeatureInputs, cases: Sequence[Case], ranks: Ranks, doing: str, copies: bool = False) -> None:
    """Each rank encodes its share, and then finds the others' in the cache."""
    inputs.encode(ranks.share(cases), doing, copies=copies)
    ranks.wait()
    inputs.encode(cases, doing, copies=copies)


def _train(
    stage: str, split: Split, module: SequenceClassifier, data: SequenceDataModule, stages: Stages, **overrides: Any
) -> dict[str, Any]:
    device, training, settings = stages.ranks.device, data.roles.training, stages.recipe.model

    def sample() -> Iterator[torch.Tensor]:
        for batch in data.plain_batches(training[:: 1 + len(training) // STANDARDISING_CASES]):
            yield module.features(move_data_to_device(batch, device))

    with torch.no_grad():
        module.to(device).eval()
        flat = (features.flatten(0, 3) for features in sample())
        rows = [each[np.random.default_rng(0).permutation(len(each))[:STANDARDISING_ROWS]] for each in flat]
        module.readout.standardise_by(torch.cat(rows))
        module.readout.head.survey(lambda: map(module.readout.standardised, sample()))
    curve = stages.train(stage, split.fold, module.train(), data, settings.patience, settings.settling, **overrides)
    with torch.no_grad():
        module.to(device).eval()
        batches = (move_data_to_device(batch, device) for batch in data.plain_batches(data.roles.held_out))
        logits = torch.cat([module.held_out_logits(batch).cpu() for batch in batches])
    if not logits.isfinite().all():
        raise Diverged(f"The {stage} diverged. Lower its learning rate.")
    return {"readout": weights_of(module.readout), "curve": curve, "logits": logits}
