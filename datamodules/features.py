"""Cases as a frozen encoder's features, memory-mapped from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import torch
import xxhash
from pytorch_lightning import Trainer

from slicewise.cohorts.cohort import Case
from slicewise.console import track
from slicewise.datamodules.cohort import CohortDataModule
from slicewise.datamodules.datasets import Batch, SliceInputs
from slicewise.datamodules.prepared import shard
from slicewise.imaging.cache import cached_array
from slicewise.inference.features import FrozenFeatures
from slicewise.networks.classifier import Classifier

HALF = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16, "32-true": None}
# From this many slices on, neighbours are much alike, and two copies with half of them teach more than a whole one.
DENSE_SLICES = 16


def content_seed(pixels: np.ndarray) -> int:
    """A seed that depends on the scan alone, so that all folds and runs share what is drawn from it."""
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data)


@dataclass(frozen=True)
class FeatureInputs:
    """Gives a batch its `features`.

    A case's versions are numbered: itself, its mirror image if that is used, then its augmented copies. Training
    draws one of them. Outside it, a case comes as all those before the copies. Where there are copies, a head that
    reads patches trains on every other slice of a long scan.

    Args:
        slices: What is encoded.
        plain: Encodes the cases themselves.
        augmented: Encodes their copies, which may be done in lower precision.
        copies: How many each training case has.
    """

    slices: SliceInputs
    plain: FrozenFeatures
    augmented: FrozenFeatures
    copies: int
    keys: dict[tuple[str, int], str] = field(default_factory=dict)

    def encode(self, cases: Sequence[Case], doing: str, *, copies: bool = False) -> None:
        """Put the features of the cases, or of their copies, in the cache. `doing` names the progress bar."""
        numbers = range(self._views, self._views + self.copies) if copies else range(self._views)
        wanted = [(case, number) for case in cases for number in numbers if (case.id, number) not in self.keys]
        source = self.augmented if copies else self.plain
        keys = source.fill(self._pixels(case, number) for case, number in wanted)
        listed = list(track(keys, doing, len(wanted))) if wanted else []
        self.keys.update(((case.id, number), key) for (case, number), key in zip(wanted, listed, strict=True))

    def __call__(self, cases: Sequence[Case], rng: np.random.Generator | None) -> Batch:
        if rng:
            versions = [(case, int(rng.integers(self._views + self.copies))) for case in cases]
        else:
            versions = [(case, number) for case in cases for number in range(self._views)]
        loaded = [self.one(*version) for version in versions]
        if rng:
            pairs = zip(versions, loaded, strict=True)
            loaded = [self._thinned(each, rng) if number < self._views else each for (_, number), each in pairs]
        # NumPy asks for huge pages, without which filling a large batch takes three times as long.
        features = torch.from_numpy(np.empty((len(loaded), max(map(len, loaded)), *loaded[0].shape[1:]), np.float32))
        for row, (case, _), each in zip(features, versions, loaded, strict=True):
            # Unlike `from_numpy`, this takes a read-only array without a warning.
            row[: len(each)], row[len(each) :] = torch.from_dlpack(each), 0
            if rng and self._separable and len(self.slices.modalities) > 1:
                row[..., :-1].unflatten(3, (len(self.slices.modalities), -1))[..., self.slices.hidden(case, rng), :] = 0
        return {"features": features}

    def copies_of(self, case: Case) -> Batch:
        """A batch of a training case's copies."""
        copies = [torch.tensor(self.one(case, self._views + number)) for number in range(self.copies)]
        return {"features": torch.nn.utils.rnn.pad_sequence(copies, batch_first=True).float()}

    def one(self, case: Case, number: int) -> np.ndarray:
        """The features of one version of a case."""
        source = self.plain if number < self._views else self.augmented
        return cached_array(
            "features", self.keys[case.id, number], lambda: source.compute([self._pixels(case, number)])[0]
        )

    @property
    def _views(self) -> int:
        return 1 + (self.slices.mirror_axis is not None)

    @property
    def _separable(self) -> bool:
        """Whether each modality has features of its own, so that it can be hidden after encoding."""
        return self.plain.classifier.architecture.pretrained

    def _pixels(self, case: Case, number: int) -> np.ndarray:
        pixels = self.slices.pixels(case)
        if number < self._views:
            return np.ascontiguousarray(np.flip(pixels, self.slices.mirror_axis)) if number else pixels
        rng = np.random.default_rng([content_seed(pixels), number])
        slices = replace(self.slices, modality_dropout=0) if self._separable else self.slices
        return replace(slices, pixels=lambda _: self._thinned(pixels, rng)).one(case, rng).numpy()

    def _thinned(self, slices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        thin = self.copies and len(slices) >= DENSE_SLICES and self.plain.classifier.readout.head.reads_patches
        return slices[rng.integers(2) :: 2] if thin else slices


def encoded(
    slices: SliceInputs,
    kind: Literal["slices", "painted lesions", "crops"],
    network: Classifier,
    data: CohortDataModule,
    trainer: Trainer,
) -> FeatureInputs:
    """Put a split's features in the cache. Each rank encodes its share, and then finds the others' there."""
    split, strategy, half = data.split, trainer.strategy, HALF[trainer.precision]
    # On a CPU the cases' own features are float32, so that scoring the test cases can share them.
    exact = kind != "painted lesions" and strategy.root_device.type != "cuda"
    plain, copies = FrozenFeatures(network, None if exact else half), data.copies if slices.augment else 0
    inputs = FeatureInputs(slices, plain, FrozenFeatures(network, half), copies)
    if kind != "crops":
        # Folds and trials with the same encoder need not look for its features again.
        key = (kind, plain.identity, half, copies, slices.modality_dropout, slices.mirror_axis)
        inputs = data.cohort.once(key, lambda: inputs)
    own = split.train if kind == "painted lesions" else split.train + split.val
    for cases, are_copies in ((own, False), (split.train, True)):
        inputs.encode(shard(cases, strategy), f"Encoding {'copies' if are_copies else kind}", copies=are_copies)
        strategy.barrier()
        inputs.encode(cases, "Encoding", copies=are_copies)
    return inputs
