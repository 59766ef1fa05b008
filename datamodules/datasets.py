"""Datasets whose items are whole batches: of cases for a classifier, and of single slices for the autoencoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from slicewise.cohorts.cohort import Case
from slicewise.datamodules.augmentation import Augment, hidden_modalities
from slicewise.datamodules.sampler import Step

Batch = dict[str, Any]
Inputs = Callable[[Sequence[Case], np.random.Generator | None], Batch]
PAINTED_PER_STEP, MAX_VALIDATION_SLICES = 8, 512


class Batches(Dataset):
    """Steps are drawn from the items of `train`, at most `limit` an epoch, or from those of `held_out`."""

    train: Sequence[int]
    held_out: Sequence[int]
    batch_size: int
    limit: int | None = None
    # Whether loading is slow enough to gain from worker processes.
    needs_workers = True


@dataclass
class CaseBatches(Batches):
    """Batches of `index`, `labels`, `train_mask` and whatever `inputs` gives for the cases.

    Args:
        cases: The items.
        classes: What `labels` counts among. Any other label is -1.
        members: The cases that each member of the head learns from.
        batch_size: Cases a step.
        inputs: Loads them.
        painted: A training batch also holds what this gives for some of its cases, under that name.
    """

    cases: Sequence[Case]
    classes: Sequence[str]
    members: Sequence[Sequence[Case]]
    batch_size: int
    inputs: Inputs | None = None
    painted: Inputs | None = None

    def __post_init__(self) -> None:
        numbers, learned = {name: n for n, name in enumerate(self.classes)}, [{c.id for c in m} for m in self.members]
        self.labels = np.array([numbers.get(case.label or "", -1) for case in self.cases])
        self.train_mask = np.array([[case.id in part for part in learned or [set()]] for case in self.cases], ndmin=2)
        self.train = np.flatnonzero(self.train_mask.any(1)).tolist()
        self.held_out = np.flatnonzero(~self.train_mask.all(1)).tolist()
        self.needs_workers = isinstance(self.inputs, SliceInputs)

    def __getitem__(self, step: Step) -> Batch:
        rows, rng = list(step[0]), np.random.default_rng(step[1]) if step[1] else None
        cases, known = [self.cases[row] for row in rows], {"labels": self.labels, "train_mask": self.train_mask}
        batch: Batch = {"index": rows} | {name: torch.from_numpy(values[rows]) for name, values in known.items()}
        if self.painted and rng:
            batch["painted"] = self.painted(cases[:PAINTED_PER_STEP], rng)
        return batch | (self.inputs(cases, rng) if self.inputs else {})


@dataclass
class SliceBatches(Batches):
    """Batches of (N, modalities, H, W) from the `pixels` of cases. With `mirror`, half of those in training are."""

    train_cases: Sequence[Case]
    held_out_cases: Sequence[Case]
    pixels: Callable[[Case], np.ndarray]
    batch_size: int
    mirror: bool
    limit: int | None = None

    def __post_init__(self) -> None:
        parts = (self.train_cases, self.held_out_cases)
        train, rest = ([(case, row) for case in part for row in range(len(self.pixels(case)))] for part in parts)
        self.slices, self.train = train + rest, range(len(train))
        self.held_out = range(len(train), len(self.slices), 1 + len(rest) // MAX_VALIDATION_SLICES)

    def __getitem__(self, step: Step) -> Tensor:
        chosen = [np.array(self.pixels(case)[row]) for case, row in (self.slices[number] for number in step[0])]
        if step[1] and self.mirror:
            rng = np.random.default_rng(step[1])
            chosen = [pixels[..., ::-1] if rng.random() < 0.5 else pixels for pixels in chosen]
        return torch.from_numpy(np.stack(chosen)).float()


@dataclass(frozen=True)
class SliceInputs:
    """Cases as `pixels`, all slices end to end, and their `lengths`.

    Args:
        pixels: A case's (slices, modalities, H, W).
        modalities: Their names.
        augment: For training.
        modality_dropout: The chance of hiding each modality in training.
        mirror_axis: If given, a case may come mirrored in training, and is followed by its mirror image outside it.
    """

    pixels: Callable[[Case], np.ndarray]
    modalities: tuple[str, ...]
    augment: Augment | None = None
    modality_dropout: float = 0.0
    mirror_axis: int | None = None

    def __call__(self, cases: Sequence[Case], rng: np.random.Generator | None) -> Batch:
        loaded = [self.one(case, rng) for case in cases]
        if (axis := self.mirror_axis) is not None and rng:
            loaded = [pixels.flip(axis) if rng.random() < 0.5 else pixels for pixels in loaded]
        elif axis is not None:
            loaded = [view for pixels in loaded for view in (pixels, pixels.flip(axis))]
        return {"pixels": torch.cat(loaded), "lengths": [len(pixels) for pixels in loaded]}

    def one(self, case: Case, rng: np.random.Generator | None) -> Tensor:
        """One case's slices."""
        pixels = torch.tensor(self.pixels(case)).float()
        if rng and self.augment:
            pixels = self.augment(pixels, rng)
        if rng and len(self.modalities) > 1:
            pixels[:, self.hidden(case, rng)] = 0
        return pixels

    def hidden(self, case: Case, rng: np.random.Generator) -> np.ndarray:
        """Draw which modalities to hide."""
        present = np.array([modality in case.images for modality in self.modalities])
        return hidden_modalities(present, self.modality_dropout, rng)
