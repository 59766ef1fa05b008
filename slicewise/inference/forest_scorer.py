"""Scores from one random forest a fold, on features that all folds share."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from slicewise.cohorts.cohort import Case
from slicewise.imaging.slicing import Slices
from slicewise.imaging.tumour_slices import Content
from slicewise.inference.forest import Forest
from slicewise.inference.forest_features import ForestFeatures
from slicewise.inference.scorer import Scores

FEATURES = {"radiomics": "slicewise.inference.radiomic_features", "cnn": "slicewise.inference.cnn_features"}
# A forest's classes are the model's, then two more: the positive class with oedema only, and no tumour.
EXTRA_CLASSES = 2
# Added to each share of the votes, so that a unanimous forest has finite logits.
SMOOTHING = 0.01


def forest_input(rows: np.ndarray, unit_norm: bool) -> np.ndarray:
    """Features as the trees get them, in float32."""
    if unit_norm:
        lengths = np.sqrt(np.square(rows, dtype=np.float64).sum(1, keepdims=True))
        rows = rows / np.where(lengths, lengths, 1)
    return rows.astype(np.float32)


def row_classes(contents: np.ndarray, label: int, classes: int) -> np.ndarray:
    """The forest's class for each of a training case's rows, given their `Content` and the case's own class."""
    positive = classes == 2 and label == 1
    return np.select(
        [contents == Content.NO_TUMOUR, positive & (contents == Content.OEDEMA_ONLY)], [classes + 1, classes], label
    )


def case_logits(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """(classes,), from the mean of a case's rows' probabilities."""
    *shares, oedema, no_tumour = forest.probabilities(rows).mean(0)
    if len(shares) == 2:
        # The paper's score is the sum of the two GBM classes, so a slice with no tumour counts against GBM.
        shares = [shares[0] + no_tumour, shares[1] + oedema]
    return np.log(np.add(shares, SMOOTHING))


@dataclass(frozen=True)
class ForestScorer:
    """See `Scorer`. It reads the case's own files, and has no use for the slices."""

    features: ForestFeatures
    unit_norm: bool
    forests: tuple[Forest, ...]
    has_evidence = False

    def score(self, case: Case, slices: Slices) -> Scores:
        rows = forest_input(self.features.rows(case), self.unit_norm)
        return Scores(np.array([case_logits(forest, rows) for forest in self.forests]), rows.mean(0))

    def fold(self, index: int) -> "ForestScorer":
        return replace(self, forests=(self.forests[index],))

    def state(self) -> dict[str, Any]:
        forests = [forest.state() for forest in self.forests]
        return {"kind": "forest", "features": self.features.state(), "unit_norm": self.unit_norm, "forests": forests}


def from_state(state: dict[str, Any], device: str) -> ForestScorer:
    """See `Scorer`."""
    features = import_module(FEATURES[state["features"]["kind"]]).from_state(state["features"], device)
    return ForestScorer(features, state["unit_norm"], tuple(map(Forest.from_state, state["forests"])))
