"""Single slices, for the autoencoder."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from datamodules.batches import Loading, SeededDataModule
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import Split

MAX_VALIDATION_SLICES = 512


class SliceDataModule(SeededDataModule):
    """Batches of (N, modalities, H, W). Of the split, only the training and validation cases are read.

    Args:
        split: The cases.
        pixels: A case's slices.
        per_epoch: An epoch is a random sample of at most this many slices.
        mirror: Whether to mirror half of the training slices.
        loading: How batches are made.
    """

    def __init__(
        self,
        split: Split,
        pixels: Callable[[Case], np.ndarray],
        per_epoch: int,
        mirror: bool,
        loading: Loading,
    ) -> None:
        super().__init__(loading)
        self.pixels, self.per_epoch, self.mirror = pixels, per_epoch, mirror
        train, val = (
            [(case, index) for case in cases for index in range(len(pixels(case)))]
            for cases in (split.train, split.val)
        )
        self.slices, self.train_count = train + val, len(train)

    def train_dataloader(self) -> DataLoader:
        return self.shuffled(self.load, self.train_count, self.per_epoch)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        held_out = range(self.train_count, len(self.slices))
        return self.in_order(self.load, held_out[:: 1 + len(held_out) // MAX_VALIDATION_SLICES]) if held_out else []

    def load(self, indices: Sequence[int], rng: np.random.Generator | None) -> Tensor:
        """Those slices."""
        chosen = [np.array(self.pixels(case)[index]) for case, index in (self.slices[number] for number in indices)]
        if rng and self.mirror:
            chosen = [pixels[..., ::-1] if rng.random() < 0.5 else pixels for pixels in chosen]
        return torch.from_numpy(np.stack(chosen)).float()
