"""First-order features: the intensities, regardless of where they lie."""

import numpy as np

from slicewise.radiomics.region import Region, kernel
from slicewise.radiomics.summaries import entropy


def histogram_features(region: Region) -> dict[str, float]:
    """14 features. Entropy and uniformity are of the grey levels, the rest of the intensities themselves."""
    values, count = region.values, len(region.values)
    low, high = values.min(), values.max()
    # Rounding must not give a constant region a spread.
    mean = values.mean().clip(low, high)
    absolute, variance, third, fourth = (total / count for total in _deviations(values, mean))
    halves = np.partition(values, count // 2)
    shares = region.level_counts / count
    return {
        "energy": count * (variance + mean**2),
        "entropy": float(entropy(shares)),
        "kurtosis": fourth / variance**2 - 3 if variance else 0.0,
        "maximum": high,
        "mean": mean,
        "mean_absolute_deviation": absolute,
        "median": (halves[: (count + 1) // 2].max() + halves[count // 2]) / 2,
        "minimum": low,
        "range": high - low,
        "root_mean_square": (variance + mean**2) ** 0.5,
        "skewness": third / variance**1.5 if variance else 0.0,
        "standard_deviation": variance**0.5,
        "uniformity": shares @ shares,
        "variance": variance,
    }


@kernel
def _deviations(values: np.ndarray, mean: float) -> tuple[float, float, float, float]:
    """The sums of the absolute deviations from the mean, and of their second, third and fourth powers."""
    absolute = second = third = fourth = 0.0
    for value in values:
        deviation = value - mean
        square = deviation * deviation
        absolute += abs(deviation)
        second += square
        third += square * deviation
        fourth += square * square
    return absolute, second, third, fourth
