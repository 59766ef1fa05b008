"""An ellipsoid that holds nearly all new cases like the training ones."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

FOLDS = 10
# Nothing within this many standard deviations is unusual, however tight the training cases are.
SMALLEST_LIMIT = 4.0
# A training case is a stray beyond this many, and beyond 2.5 times the distance that holds nine cases in ten.
NEAREST_STRAY = 5.0
# The features keep at most this many principal components, and one for every so many cases.
COMPONENTS, CASES_A_COMPONENT = 32, 3


@dataclass(frozen=True, eq=False)
class UsualRange:
    """A limit on the Mahalanobis distance.

    Args:
        centre: (measures,)
        covariance: (measures, measures)
        limit: The largest usual distance.
    """

    centre: np.ndarray
    covariance: np.ndarray
    limit: float = SMALLEST_LIMIT

    @classmethod
    def fit(cls, values: np.ndarray, patients: np.ndarray, tolerances: np.ndarray, outside: float) -> Self:
        """Fit to (cases, measures) values, such that a share `outside` of new patients' cases lies beyond the limit."""
        from scipy.special import stdtrit

        names, numbers = np.unique(patients, return_inverse=True)
        held_out = [numbers % FOLDS == fold for fold in range(min(FOLDS, len(names)))]
        distances = np.concatenate([cls.around(values[~out], tolerances).distance(values[out]) for out in held_out])
        # Few patients show no tail, so it is also extrapolated: the cube root of a squared distance is nearly normal
        # (Wilson and Hilferty), and Student's t allows for how few they are.
        roots = distances ** (2 / 3)
        margin = stdtrit(len(names) - 1, 1 - outside) * np.sqrt(1 + 1 / len(names))
        extrapolated = (roots.mean() + margin * roots.std(ddof=1)) ** 1.5
        limit = max(np.quantile(distances, 1 - outside), extrapolated, SMALLEST_LIMIT)
        return replace(cls.around(values, tolerances), limit=float(limit))

    @classmethod
    def around(cls, values: np.ndarray, tolerances: np.ndarray) -> Self:
        """With the centre and covariance of (cases, measures) values, and no limit of its own."""
        cases, measures = values.shape
        covariance = np.atleast_2d(np.cov(values.T))
        # Correlations from few cases are mostly chance.
        shrinkage = 0.1 + 0.9 * measures / (measures + cases)
        diagonal = np.diag(shrinkage * np.diag(covariance) + tolerances**2)
        return cls(values.mean(0), (1 - shrinkage) * covariance + diagonal)

    def of(self, measures: list[int]) -> Self:
        """The range of some of its measures alone."""
        return replace(self, centre=self.centre[measures], covariance=self.covariance[np.ix_(measures, measures)])

    def distance(self, values: np.ndarray) -> np.ndarray:
        """Of (..., measures) values from the centre, in standard deviations."""
        offsets = values - self.centre
        return np.asarray(np.sqrt((offsets * np.linalg.solve(self.covariance, offsets.T).T).sum(-1)))

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Each measure's own signed distance from the centre, in standard deviations."""
        return np.asarray((values - self.centre) / np.sqrt(np.diag(self.covariance)))

    def state(self) -> dict[str, Any]:
        """Plain floats and lists."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`."""
        own: dict[str, Any] = {each.name: np.array(state[each.name]) for each in fields(cls) if each.name in state}
        return cls(**own)


@dataclass(frozen=True, eq=False)
class FeatureRange(UsualRange):
    """For more measures than there are cases to correlate them by. `covariance` is (measures,): the variances alone.

    Heads differ along a few principal components, so what is left without those shows another kind of scan better.

    Args:
        components: (components, measures), each scaled so that it takes out all but the variance of the rest.
    """

    components: np.ndarray | tuple[()] = ()

    @classmethod
    def around(cls, values: np.ndarray, tolerances: np.ndarray) -> Self:
        from sklearn.decomposition import PCA

        plain = cls(values.mean(0), values.var(0, ddof=1) + tolerances**2)
        count = min(COMPONENTS, min(values.shape) // CASES_A_COMPONENT)
        if not count or not np.ptp(values, axis=0).any():
            return plain
        pca = PCA(count, svd_solver="randomized", random_state=0).fit(plain.deviations(values))
        rest = max(pca.noise_variance_, 1e-3)
        return replace(
            plain, components=pca.components_ * np.sqrt(1 - rest / pca.explained_variance_.clip(rest))[:, None]
        )

    def distance(self, values: np.ndarray) -> np.ndarray:
        deviations = self.deviations(values)
        usual = deviations @ np.reshape(self.components, (-1, len(self.centre))).T
        return np.asarray(np.sqrt((deviations**2).sum(-1) - (usual**2).sum(-1)))

    def deviations(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.centre) / np.sqrt(self.covariance), np.float64)


def ordinary(values: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Which of the (cases, measures) are not strays, which would stretch the range until it held their like.

    A kind of scan that makes up more than a tenth of the cases is no stray: the model has learnt from it.
    """
    offsets = values - np.median(values, axis=0)
    spreads = np.hypot(1.4826 * np.median(np.abs(offsets), axis=0), tolerances)
    distances = np.linalg.norm(offsets / spreads, axis=1)
    return np.asarray(distances <= max(2.5 * np.quantile(distances, 0.9, method="lower"), NEAREST_STRAY))
