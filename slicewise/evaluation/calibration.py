"""How far the test probabilities can be taken at their word: Cox's calibration intercept and slope."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtrit

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.intervals import LEVEL, Estimate

# A probability of exactly 0 or 1 has no log odds.
LEAST_PROBABILITY = 1e-8


def calibration_line(answers: Answers, name: str) -> dict[str, Estimate]:
    """For one class against the rest: the `intercept` with the slope held at 1, and the `slope` with a free one."""
    index = answers.classes.index(name)
    odds = logit(answers.probabilities[:, index].clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    actual, ones = answers.truth == index, np.ones_like(odds)
    found = dict.fromkeys(("intercept", "slope"), Estimate(value=None, low=None, high=None))
    if actual.any() and not actual.all() and answers.patients > 1:
        found["intercept"] = _last_coefficient(answers, actual, ones[:, None], odds)
        # Where the classes' probabilities do not overlap, a steeper line always fits better.
        if odds[actual].min() < odds[~actual].max() and odds[~actual].min() < odds[actual].max():
            found["slope"] = _last_coefficient(answers, actual, np.column_stack([ones, odds - odds.mean()]), 0 * odds)
    return found


def _last_coefficient(answers: Answers, actual: np.ndarray, design: np.ndarray, offset: np.ndarray) -> Estimate:
    """Of a logistic regression. scikit-learn's takes no offset and gives no standard error."""

    def loss(beta: np.ndarray) -> float:
        return answers.weight @ np.logaddexp(0, np.where(actual, -1, 1) * (design @ beta + offset))

    def gradients(beta: np.ndarray) -> np.ndarray:
        return design * (answers.weight * (expit(design @ beta + offset) - actual))[:, None]

    def hessian(beta: np.ndarray) -> np.ndarray:
        fitted = expit(design @ beta + offset)
        return design.T * (answers.weight * fitted * (1 - fitted)) @ design

    start, patients = np.zeros(design.shape[1]), answers.patients
    beta = minimize(loss, start, (), "trust-exact", lambda beta: gradients(beta).sum(0), hessian, tol=1e-9).x
    inverse = np.linalg.pinv(hessian(beta))[-1]
    influence = np.bincount(answers.patient_index, gradients(beta) @ inverse)
    # The sandwich variance allows for a patient's several cases, but is too small where there are few mistakes.
    variance = max(influence @ influence * patients / (patients - 1), inverse[-1])
    reach = stdtrit(patients - 1, (1 + LEVEL) / 2) * np.sqrt(variance)
    value, low, high = (beta[-1] + np.array([0, -reach, reach])).round(6).tolist()
    return Estimate(value=value, low=low, high=high)
