"""Every metric, under many weightings of the patients at once.

scikit-learn takes one weighting a call, which is too slow for a bootstrap. The tests hold the two to the same values.
"""

from collections.abc import Callable

import numpy as np

from slicewise.evaluation.answers import Answers

# A metric's name, and the class that it treats as positive (None where it is about all classes).
Key = tuple[str, str | None]
# Takes a share between 0 and 1 and the number of patients that it rests on, and returns the share to use.
Adjustment = Callable[[np.ndarray, np.ndarray], np.ndarray]

# What each figure of one class is for the other, where there are two.
MIRRORED = {"auc": "auc", "sensitivity": "specificity", "specificity": "sensitivity", "ppv": "npv", "npv": "ppv"}
# An AUC of m against n patients rests on between 2 and 4 times mn/(m + n) of them: the size of one class, or of both.
# In simulation, 4 lets the lower bound overshoot the truth too often and 2 almost never.
AUC_SUPPORT = 3


def point_values(answers: Answers) -> dict[Key, float]:
    """Each metric with all patients weighted alike. NaN where it is undefined."""
    scores = weighted_scores(answers, np.ones((answers.patients, 1)), lambda share, patients: share)
    return {key: float(values[0]) for key, values in scores.items()}


@np.errstate(invalid="ignore", divide="ignore")
def weighted_scores(answers: Answers, weights: np.ndarray, adjust: Adjustment) -> dict[Key, np.ndarray]:
    """Each metric's (draws,) values for (patients, draws) positive weights."""

    def by_patient(values: np.ndarray) -> np.ndarray:
        return np.bincount(answers.patient_index, answers.weight * values, len(weights)).astype(weights.dtype)

    def patients_in(rows: np.ndarray) -> np.ndarray:
        # Kish's effective number: a few patients with most of the cases count as few.
        cases = by_patient(rows)
        return cases @ weights * cases.sum() / (cases @ cases)

    def mean(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return adjust(by_patient(values * rows) @ weights / (by_patient(rows) @ weights), patients_in(rows))

    classes, everyone = answers.classes, np.ones(len(answers.truth), bool)
    scores: dict[Key, np.ndarray] = {}
    for index, name in enumerate(classes):
        if len(classes) == 2 and index == 1:
            scores |= {(metric, name): scores[mirror, classes[0]] for metric, mirror in MIRRORED.items()}
            continue
        actual, called = answers.truth == index, answers.predicted == index
        behind_auc = AUC_SUPPORT / (1 / patients_in(actual) + 1 / patients_in(~actual))
        scores["auc", name] = adjust(_auc(answers, index, weights), behind_auc)
        scores["sensitivity", name] = mean(called, actual)
        scores["specificity", name] = mean(~called, ~actual)
        scores["ppv", name] = mean(actual, called)
        scores["npv", name] = mean(~actual, ~called)

    present = [classes[index] for index in np.unique(answers.truth)]
    # With one class present these means take in an absent one, and so are undefined.
    averaged = present if len(present) > 1 else classes
    scores["auc", None] = np.mean([scores["auc", name] for name in averaged], axis=0)
    scores["accuracy", None] = mean(answers.predicted == answers.truth, everyone)
    scores["balanced_accuracy", None] = np.mean([scores["sensitivity", name] for name in averaged], axis=0)
    errors = ((answers.probabilities - np.eye(len(classes))[answers.truth]) ** 2).sum(1) / 2
    scores["brier", None] = worst_brier(len(classes)) * mean(errors, everyone)
    return scores


def worst_brier(classes: int) -> int:
    """The Brier score's range: by convention it counts one class of two, but all of three or more."""
    return 1 if classes == 2 else 2


def _auc(answers: Answers, index: int, weights: np.ndarray) -> np.ndarray:
    """The chance that a case of the class outscores one of another, with a tie counting half."""
    score = answers.probabilities[:, index]
    order = np.argsort(score)
    positive, negative = order[answers.truth[order] == index], order[answers.truth[order] != index]
    positives, negatives = (
        weights[answers.patient_index[rows]] * answers.weight[rows, None].astype(weights.dtype)
        for rows in (positive, negative)
    )
    # Row i is the weight of the i lowest negative cases.
    lowest = np.zeros((len(negative) + 1, weights.shape[1]), weights.dtype)
    np.cumsum(negatives, axis=0, out=lowest[1:])
    below = lowest[np.searchsorted(score[negative], score[positive], "left")]
    below += lowest[np.searchsorted(score[negative], score[positive], "right")]
    return (positives * below).sum(0) / (2 * positives.sum(0) * lowest[-1])
