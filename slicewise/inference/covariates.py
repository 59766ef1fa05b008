"""The joint model of covariates and image scores, in plain values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.covariates import category, is_missing, number
from slicewise.errors import InputError
from slicewise.inference.calibration import Calibration


@dataclass(frozen=True)
class Term:
    """What one input of a logistic regression adds to each class's logit.

    Args:
        weights: For a number, its slopes, under "". Else each category's, with a missing one's under "".
        mean: Of a number among the training cases, which stands in for a missing one. None for categories.
        limits: Its lowest and highest value among them.
    """

    weights: dict[str, list[float]]
    mean: float | None = None
    limits: Sequence[float] = ()

    def logits(self, value: Any) -> np.ndarray:
        """(classes,) for a number, which may be NaN, or for a `category`. One that is new adds nothing."""
        if self.mean is None:
            return np.array(self.weights.get(value, 0.0))
        return np.nan_to_num(value - self.mean) * np.array(self.weights[""])

    def knows(self, value: Any) -> bool:
        """Whether the training cases had this category, or numbers of about this size."""
        if self.mean is None:
            return value in self.weights
        return bool(abs(value - np.mean(self.limits)) <= np.ptp(self.limits))


@dataclass(frozen=True)
class Regression:
    """A logistic regression: (classes,) intercepts, and a term for each input."""

    intercepts: list[float]
    terms: list[Term]

    def logits(self, values: Sequence[Any]) -> np.ndarray:
        """(classes,) for one case's inputs. Any beyond its terms are passed over."""
        added = (term.logits(value) for term, value in zip(self.terms, values, strict=False))
        return np.asarray(sum(added, np.array(self.intercepts)))


@dataclass(frozen=True)
class Joint:
    """One fold's joint model, and the two that it is compared with.

    Args:
        names: The covariates' columns.
        both: On the covariates, then the image model's `centred` logits. The `Model` holds its calibration.
        covariates: On those alone.
        calibrations: Of the `covariates` alone and of the `images` alone.
    """

    names: list[str]
    both: Regression
    covariates: Regression
    calibrations: dict[str, Calibration]

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The reverse of `dataclasses.asdict`."""
        both, covariates = (
            Regression(state[part]["intercepts"], [Term(**term) for term in state[part]["terms"]])
            for part in ("both", "covariates")
        )
        return cls(state["names"], both, covariates, {k: Calibration(**v) for k, v in state["calibrations"].items()})

    def values(self, case: Case) -> list[Any]:
        """A case's covariates, as numbers and categories."""
        if absent := [f"`{name}`" for name in self.names if name not in case.columns]:
            raise InputError(
                f"The model needs {' and '.join(absent)}, which {case.id} lacks. Give a manifest with a column for "
                "each covariate (in Python, `covariates=`), and leave a cell blank where it is unknown."
            )
        terms = dict(zip(self.names, self.covariates.terms, strict=True))
        values = [(category if term.mean is None else number)(case.columns[name]) for name, term in terms.items()]
        if None in values:
            name = self.names[values.index(None)]
            raise InputError(
                f"The covariate `{name}` of {case.id} is '{case.columns[name]}', and the model learned from numbers. "
                "Write a bare number, or leave it blank."
            )
        return values

    def logits(self, case: Case, images: np.ndarray) -> np.ndarray:
        """(classes,) of `both`, given the image model's."""
        return self.both.logits([*self.values(case), *centred(images)])


def centred(logits: np.ndarray) -> np.ndarray:
    """Logits less their mean over the classes, which means nothing."""
    return np.asarray(logits - logits.mean(-1, keepdims=True), np.float64)


def covariate_warnings(joints: Sequence[Joint], case: Case) -> list[str]:
    """A sentence, with no value in it, for each covariate that is missing or unlike every fold's training cases."""
    warnings = []
    for index, (name, value) in enumerate(zip(joints[0].names, joints[0].values(case), strict=True) if joints else ()):
        if is_missing(case.columns[name]):
            warnings.append(f"The covariate `{name}` is missing, and was imputed.")
        elif not any(joint.covariates.terms[index].knows(value) for joint in joints):
            what = "a category that the model lacks" if isinstance(value, str) else "far outside its training range"
            warnings.append(f"The covariate `{name}` is {what}.")
    return warnings
