"""Grey-level run lengths: straight lines of voxels with one level."""

import numpy as np

from slicewise.radiomics.region import BLOCK, Region, kernel
from slicewise.radiomics.summaries import emphases, over_directions


def glrlm_features(region: Region) -> dict[str, float]:
    """11 features, as their mean and SD over the directions."""
    behind, ahead = region.matches
    # [n, direction, level - 1]: how many runs are longer than n voxels.
    longer = np.zeros((max(region.inside.shape), len(region.steps), region.bins), np.int32)
    runs = np.empty(BLOCK * len(region.steps), np.uint64)
    longest = _follow_runs(region.levels, region.positions, ahead & ~behind, region.steps, runs, longer)
    longer = longer[: longest + 1, region.usable]
    # Every voxel that does not continue a run starts one.
    longer[0] = region.level_counts - longer.sum(axis=0)
    counts = (longer[:-1] - longer[1:]).transpose(1, 2, 0).astype(np.float64, order="C")
    return over_directions(emphases(counts, np.arange(1.0, longest + 1), ("short", "long", "run", "length")))


@kernel
def _follow_runs(
    levels: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    runs: np.ndarray,
    longer: np.ndarray,
) -> int:
    """Count the runs of two or more voxels, given a bit for each direction in which one starts, and find the longest.

    A block's runs all advance together, each held as its position times 16 plus its direction. Lists are filtered by
    always writing and moving on only after a match, which avoids a branch that could not be predicted.
    """
    longest, block = 1, len(runs) // len(steps)
    for first in range(0, len(positions), block):
        count = np.uint64(0)
        for index in range(first, min(first + block, len(positions))):
            position, bits = np.int64(positions[index]), np.int64(starts[index])
            for direction in range(13):
                runs[count] = position * 16 + direction
                count += np.uint64(bits >> direction & 1)
        length = 1
        while count:
            counts, going = longer[length], np.uint64(0)
            for slot in range(count):
                heading = runs[slot] & np.uint64(15)
                step = np.uint64(steps[heading])
                run = runs[slot] + (step << np.uint64(4))
                end = run >> np.uint64(4)
                counts[heading, np.uint64(levels[end] - 1)] += 1
                runs[going] = run
                going += np.uint64(levels[end + step] == levels[end])
            count, length = going, length + 1
        longest = max(longest, length)
    return longest
