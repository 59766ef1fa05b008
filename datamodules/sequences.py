"""Whole cases, for a head: as slices if the encoder learns too, and as cached features if it is frozen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from datamodules.augmentation import Augmentation, hidden_modalities
from datamodules.batches import Loading, SeededDataModule
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import Groups, Split, inner_folds

Inputs = Callable[[Sequence[Case], np.random.Generator | None], dict[str, Any]]
PAINTED_A_STEP = 8


@dataclass(frozen=True)
class Roles:
    """Which of a head's members learn from which case.

    Args:
        cases: The training cases, then the validation cases.
        labels: Each one's class index.
        trains: (cases, members).
    """

    cases: tuple[Case, ...]
    labels: np.ndarray
    trains: np.ndarray

    @classmethod
    def of(cls, split: Split, classes: Sequence[str], groups: Groups, members: int, seed: int) -> "Roles":
        """Each member leaves out one inner fold of the training patients. None learns from a validation case."""
        parts = [part for part, _ in inner_folds(split.train, groups, members, seed)] if members > 1 else [split.train]
        cases, learned = split.train + split.val, [{case.id for case in part} for part in parts]
        labels = np.array([classes.index(case.label or "") for case in cases])
        return cls(cases, labels, np.array([[case.id in part for part in learned] for case in cases]))

    @property
    def training(self) -> np.ndarray:
        """The indices of the cases that some member learns from. They come first."""
        return np.flatnonzero(self.trains.any(1))

    @property
    def counts(self) -> list[int]:
        """How many training cases each class has."""
        return list(np.bincount(self.labels[self.training]).tolist())

    @property
    def held_out(self) -> np.ndarray:
        """The indices of the cases that some member does not learn from."""
        return np.flatnonzero(~self.trains.all(1))


class SequenceDataModule(SeededDataModule):
    """Batches of `labels`, `trains` and whatever `inputs` gives for the cases.

    With `painted`, a training batch also holds what that gives for some of its cases, under that name.
    """

    def __init__(self, roles: Roles, inputs: Inputs, loading: Loading, painted: Inputs | None = None) -> None:
        super().__init__(loading)
        self.roles, self.inputs, self.painted = roles, inputs, painted

    def train_dataloader(self) -> DataLoader:
        return self.shuffled(self.load, len(self.roles.training))

    def val_dataloader(self) -> DataLoader:
        return self.in_order(self.load, self.roles.held_out.tolist())

    def plain_batches(self, indices: np.ndarray) -> Iterator[dict[str, Any]]:
        """Those cases with no augmentation, outside a Trainer."""
        for start in range(0, len(indices), self.batch_size):
            yield self.load(indices[start : start + self.batch_size].tolist(), None)

    def load(self, indices: Sequence[int], rng: np.random.Generator | None) -> dict[str, Any]:
        """One batch."""
        roles, rows = self.roles, np.asarray(indices)
        known = {"labels": torch.from_numpy(roles.labels[rows]), "trains": torch.from_numpy(roles.trains[rows])}
        cases = [roles.cases[index] for index in indices]
        painted = {"painted": self.painted(cases[:PAINTED_A_STEP], rng)} if self.painted and rng else {}
        return known | painted | self.inputs(cases, rng)


@dataclass(frozen=True)
class SliceInputs:
    """Cases as `pixels`, all slices end to end, and their `lengths`.

    Args:
        pixels: A case's slices.
        modalities: Their channels.
        augmentation: For training.
        modality_dropout: The chance of hiding each modality in training.
        mirror: Whether a case may come mirrored in training, and is followed by its mirror image outside it.
    """

    pixels: Callable[[Case], np.ndarray]
    modalities: tuple[str, ...]
    augmentation: Augmentation | None = None
    modality_dropout: float = 0.0
    mirror: bool = False

    def __call__(self, cases: Sequence[Case], rng: np.random.Generator | None) -> dict[str, Any]:
        loaded = [self.one(case, rng) for case in cases]
        if self.mirror and rng:
            loaded = [pixels.flip(3) if rng.random() < 0.5 else pixels for pixels in loaded]
        elif self.mirror:
            loaded = [view for pixels in loaded for view in (pixels, pixels.flip(3))]
        return {"pixels": torch.cat(loaded), "lengths": [len(pixels) for pixels in loaded]}

    def one(self, case: Case, rng: np.random.Generator | None) -> torch.Tensor:
        """One case's (slices, modalities, H, W)."""
        pixels = torch.tensor(self.pixels(case)).float()
        if rng and self.augmentation:
            pixels = self.augmentation(pixels, rng)
        if rng and len(self.modalities) > 1:
            pixels[:, self.hidden(case, rng)] = 0
        return pixels

    def hidden(self, case: Case, rng: np.random.Generator) -> np.ndarray:
        """Draw which modalities to hide."""
        present = np.array([modality in case.images for modality in self.modalities])
        return hidden_modalities(present, self.modality_dropout, rng)
