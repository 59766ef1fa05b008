"""Grey-level run lengths: straight lines of voxels with one level."""

import numpy as np

from slicewise.radiomics.region import Region, kernel
from slicewise.radiomics.summaries import emphases, over_directions


def glrlm_features(region: Region) -> dict[str, float]:
    """11 features, as their mean and SD over the directions."""
    # [direction, n, level - 1]: how many runs are longer than n voxels.
    longer = np.zeros((len(region.steps), max(region.inside.shape), region.bins), np.int32)
    lengths = np.empty(len(region.levels), np.uint16)
    longest = max(
        _count_runs(region.levels, pairs, step, lengths, counts)
        for pairs, step, counts in zip(region.equal_pairs, region.steps, longer, strict=True)
    )
    longer = longer[:, : longest + 1]
    # Every voxel that does not continue a run starts one.
    longer[:, 0] = region.level_counts - longer.sum(axis=1)
    counts = (longer[:, :-1] - longer[:, 1:]).astype(np.float64).transpose(0, 2, 1)
    return over_directions(emphases(counts, np.arange(1.0, longest + 1), ("short", "long", "run", "length")))


@kernel
def _count_runs(levels: np.ndarray, pairs: np.ndarray, step: int, lengths: np.ndarray, longer: np.ndarray) -> int:
    """Extend the runs by one pair at a time, and return the length of the longest."""
    longest = 1
    for position in pairs:
        level = levels[position]
        # `lengths` was written in this pass only where the run continues. The product discards what is stale.
        continues = np.int64(levels[position - np.uint64(step)] == level)
        length = 1 + continues * np.int64(lengths[position])
        lengths[position + np.uint64(step)] = length
        longer[np.uint64(length), np.uint64(level - 1)] += 1
        longest = max(longest, length + 1)
    return longest
