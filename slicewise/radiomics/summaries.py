"""Arithmetic that several feature families share."""

from collections.abc import Mapping

import numpy as np


def entropy(shares: np.ndarray) -> np.ndarray:
    """Bits, along the last axis."""
    return np.asarray(0.0 - np.vecdot(shares, np.log2(np.where(shares > 0, shares, 1))))


def central_moments(shares: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of (K,) values under (..., K) shares."""
    mean = shares @ values
    return mean, np.vecdot(shares, (values - mean[..., None]) ** 2)


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """The quotient, or `otherwise` where the denominator is not positive."""
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), otherwise), where=denominator > 0)


def over_directions(features: Mapping[str, np.ndarray], suffix: str = "") -> dict[str, float]:
    """Each feature's mean and population SD, given its value in each direction. Both are 0 with no direction."""
    table = np.array(list(features.values()))
    if not table.size:
        table = np.zeros((len(features), 1))
    summaries = {}
    for name, mean, deviation in zip(features, table.mean(axis=1).tolist(), table.std(axis=1).tolist(), strict=True):
        summaries[f"{name}{suffix}_mean"] = mean
        summaries[f"{name}{suffix}_sd"] = deviation
    return summaries


def emphases(counts: np.ndarray, sizes: np.ndarray, words: tuple[str, str, str, str]) -> dict[str, np.ndarray]:
    """The eleven features that runs and zones have in common.

    Args:
        counts: (..., bins, K), how many there are of each grey level and size.
        sizes: (K,), in voxels.
        words: What the family calls a small one, a large one, the thing itself and its size.
    """
    small, large, thing, size = words
    by_size, by_level = counts.sum(axis=-2), counts.sum(axis=-1)
    total = by_size.sum(axis=-1)
    features = {
        "grey_level_non_uniformity": np.vecdot(by_level, by_level) / total,
        f"{thing}_{size}_non_uniformity": np.vecdot(by_size, by_size) / total,
        f"{thing}_percentage": total / (by_size @ sizes),
    }
    squares = np.arange(1.0, counts.shape[-2] + 1) ** 2
    size_weights = {f"{small}_{thing}": 1 / sizes**2, f"{large}_{thing}": sizes**2}
    for name, weights in size_weights.items():
        features[f"{name}_emphasis"] = by_size @ weights / total
    for grey, level_weights in (("low_grey_level", 1 / squares), ("high_grey_level", squares)):
        weighted = level_weights @ counts
        features[f"{grey}_{thing}_emphasis"] = weighted.sum(axis=-1) / total
        for name, weights in size_weights.items():
            features[f"{name}_{grey}_emphasis"] = weighted @ weights / total
    return features
