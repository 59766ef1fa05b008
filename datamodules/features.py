"""Cases as a frozen encoder's features, memory-mapped from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
import xxhash

from datamodules.sequences import SliceInputs
from slicewise.cohorts.cohort import Case
from slicewise.console import track
from slicewise.imaging.cache import cached_array
from slicewise.inference.features import FrozenFeatures
from slicewise.inference.network_scorer import views_of


@dataclass(frozen=True)
class FeatureInputs:
    """Gives a batch its `features`.

    A case's versions are numbered: itself, its mirror image if that is used, then its augmented copies. Training
    draws one of them. Outside it, a case comes as all those before the copies.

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
        listed = list(track(keys, doing, len(wanted)))
        self.keys.update(((case.id, number), key) for (case, number), key in zip(wanted, listed, strict=True))

    def __call__(self, cases: Sequence[Case], rng: np.random.Generator | None) -> dict[str, Any]:
        if rng:
            versions = [(case, int(rng.integers(self._views + self.copies))) for case in cases]
        else:
            versions = [(case, number) for case in cases for number in range(self._views)]
        loaded = [self.one(*version) for version in versions]
        # NumPy asks for huge pages, without which filling a large batch takes three times as long.
        features = torch.from_numpy(np.empty((len(loaded), max(map(len, loaded)), *loaded[0].shape[1:]), np.float32))
        for row, (case, _), each in zip(features, versions, loaded, strict=True):
            row[: len(each)], row[len(each) :] = torch.from_numpy(each), 0
            if rng and self._separable and len(self.slices.modalities) > 1:
                row[..., :-1].unflatten(3, (len(self.slices.modalities), -1))[..., self.slices.hidden(case, rng), :] = 0
        return {"features": features}

    def one(self, case: Case, number: int) -> np.ndarray:
        """The features of one version of a case."""
        source = self.plain if number < self._views else self.augmented
        return cached_array(
            "features", self.keys[case.id, number], lambda: source.compute([self._pixels(case, number)])[0]
        )

    @property
    def _views(self) -> int:
        return 1 + self.slices.mirror

    @property
    def _separable(self) -> bool:
        """Whether each modality has features of its own, so that it can be hidden after encoding."""
        return self.plain.classifier.architecture.pretrained

    def _pixels(self, case: Case, number: int) -> np.ndarray:
        pixels = self.slices.pixels(case)
        if number < self._views:
            return views_of(pixels, number > 0)[number]
        # Seeded by content, so that all folds and runs share the same copies.
        rng = np.random.default_rng([xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data), number])
        slices = replace(self.slices, modality_dropout=0) if self._separable else self.slices
        return slices.one(case, rng).numpy()
