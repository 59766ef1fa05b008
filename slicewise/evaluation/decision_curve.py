"""Vickers and Elkin's decision curve: what acting on the probabilities is worth."""

import numpy as np

from slicewise.evaluation.answers import Answers

THRESHOLDS = np.arange(1, 100) / 100


def net_benefit(answers: Answers, name: str) -> dict[str, np.ndarray]:
    """At each threshold, for treating the cases whose probability of that class reaches it (`model`), and `all`.

    It is the true positives less the false ones, which are weighted by the threshold's odds, as a share of all cases.
    """
    index, thresholds = answers.classes.index(name), THRESHOLDS[:, None]
    worth = np.where(answers.truth == index, 1, -thresholds / (1 - thresholds)) * answers.weight / answers.weight.sum()
    treated = answers.probabilities[:, index] >= thresholds
    return {"threshold": THRESHOLDS, "model": (worth * treated).sum(1), "all": worth.sum(1)}
