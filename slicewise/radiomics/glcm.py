"""Grey-level co-occurrence: which levels lie a fixed step apart."""

import numpy as np

from slicewise.radiomics.region import Region, kernel
from slicewise.radiomics.summaries import central_moments, entropy, over_directions, ratio


def glcm_features(region: Region, distance: int) -> dict[str, float]:
    """23 features of the symmetric matrix, as their mean and SD over the directions in which there is a pair."""
    bins, directions = region.bins, len(region.steps)
    # Level 0 takes the neighbours that lie outside, so that counting needs no branch.
    counts = np.zeros((bins + 1, directions, bins + 1), np.uint32)
    _count_pairs(region.levels, region.positions, tuple((region.steps * distance).tolist()), counts)
    margins, joint = np.zeros((3, directions, 2 * bins + 1)), np.zeros((4, directions))
    _fold(counts, margins, joint)
    paired = joint[0] > 0
    total, maximum, energy, joint_entropy = joint[:, paired]
    by_level, by_sum, by_difference = margins[:, paired] / total[:, None]

    k = np.arange(2.0 * bins + 1)
    mean, variance = central_moments(by_level, k)
    sum_average, sum_variance = central_moments(by_sum, k)
    dissimilarity, difference_variance = central_moments(by_difference, k)
    contrast = by_difference @ k**2
    covariance = (sum_variance - contrast) / 4
    centred = k - sum_average[:, None]
    cubed = centred * centred * centred
    level_entropy = entropy(by_level)
    # Both of IBSI's HXY1 and HXY2 are twice the marginal entropy, because the matrix is symmetric.
    information = (2 * level_entropy - joint_entropy).clip(min=0)
    features = {
        "joint_maximum": maximum,
        "joint_variance": variance,
        "joint_entropy": joint_entropy,
        "difference_variance": difference_variance,
        "difference_entropy": entropy(by_difference),
        "sum_average": sum_average,
        "sum_variance": sum_variance,
        "sum_entropy": entropy(by_sum),
        "angular_second_moment": energy,
        "contrast": contrast,
        "dissimilarity": dissimilarity,
        "inverse_difference": by_difference @ (1 / (1 + k)),
        "normalised_inverse_difference": by_difference @ (1 / (1 + k / bins)),
        "inverse_difference_moment": by_difference @ (1 / (1 + k**2)),
        "normalised_inverse_difference_moment": by_difference @ (1 / (1 + (k / bins) ** 2)),
        "inverse_variance": by_difference[:, 1:] @ (1 / k[1:] ** 2),
        "correlation": ratio(covariance, variance, otherwise=1.0),
        "autocorrelation": covariance + mean**2,
        "cluster_tendency": sum_variance,
        "cluster_shade": np.vecdot(by_sum, cubed),
        "cluster_prominence": np.vecdot(by_sum, cubed * centred),
        "information_correlation_1": ratio(0.0 - information, level_entropy),
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * information)),
    }
    return over_directions(features, f"_d{distance}")


@kernel
def _count_pairs(levels: np.ndarray, positions: np.ndarray, steps: tuple[int, ...], counts: np.ndarray) -> None:
    for position in positions:
        level = levels[position]
        for direction in range(len(steps)):
            counts[level, direction, levels[position + np.uint64(steps[direction])]] += 1


@kernel
def _fold(counts: np.ndarray, margins: np.ndarray, joint: np.ndarray) -> None:
    """Reduce each direction's symmetric matrix, walking only its lower triangle.

    Args:
        counts: (bins + 1, directions, bins + 1), of ordered pairs.
        margins: (3, directions, 2 * bins + 1), filled with the counts by level, by sum and by difference.
        joint: (4, directions), filled with the total count and the shares' maximum, energy and entropy.
    """
    for direction in range(counts.shape[1]):
        total = largest = squares = logs = 0.0
        for high in range(1, len(counts)):
            for low in range(1, high + 1):
                cell = float(counts[high, direction, low] + counts[low, direction, high])
                if cell == 0:
                    continue
                mirrored = cell if low == high else 2 * cell
                margins[0, direction, low] += mirrored / 2
                margins[0, direction, high] += mirrored / 2
                margins[1, direction, high + low] += mirrored
                margins[2, direction, high - low] += mirrored
                total += mirrored
                largest = max(largest, cell)
                squares += mirrored * cell
                logs += mirrored * np.log2(cell)
        joint[0, direction] = total
        joint[1, direction] = largest / total
        joint[2, direction] = squares / (total * total)
        joint[3, direction] = (total * np.log2(total) - logs) / total
