"""A learner turns a split into a model. Every method has one, and the rest of a run is the same for all."""

from collections.abc import Sequence
from typing import Any, Protocol, TypedDict

from torch import Tensor

from experiments.stages import Curve, Stages
from slicewise.cohorts.splits import Split
from slicewise.inference.scorer import Scorer


class Learnt(TypedDict):
    """What one fold learned, in tensors and plain values, so that an interrupted run can keep it.

    Attributes:
        state: The learner's own.
        held_out: IDs of the training and validation cases that were judged by a model which had not learned from them.
        logits: (held_out, classes). They calibrate the model and rank a sweep's trials.
        curves: Rows of `stage, fold, epoch, train_loss, val_loss`.
    """

    state: dict[str, Any]
    held_out: list[str]
    logits: Tensor
    curves: Curve


class Learner(Protocol):
    """Built from a study. It may keep what folds and trials can share, such as features."""

    def learn(self, split: Split, stages: Stages) -> Learnt:
        """Learn with the settings of `stages.recipe`. The split's test part is empty."""

    def scorer(self, folds: Sequence[Learnt], stages: Stages) -> Scorer:
        """The folds' models."""

    def illustrations(self, split: Split, learnt: Learnt, stages: Stages) -> dict[str, Any]:
        """The fields of `Results` that are particular to the method, from one fold."""

    def methods(self, stages: Stages) -> str:
        """Sentences for the report that say exactly how it learned."""
