"""Neighbourhood grey-tone difference: how far each voxel is from the mean of those around it."""

import numpy as np

from slicewise.radiomics.region import Region, kernel

# IBSI's value where no voxel differs from its neighbourhood.
MAX_COARSENESS = 1e6
# One sum carries both the neighbours' levels and, above this bit, their number. 343 voxels of level 256 fit below.
COUNT_BIT = 20


def ngtdm_features(region: Region, distance: int) -> dict[str, float]:
    """4 features. Neighbours lie within `distance` along every axis, and a voxel that has none is left out."""
    counts, differences = _matrix(region, distance)
    present = np.flatnonzero(counts)
    counts, differences, total = counts[present], differences[present], counts.sum()
    names = (f"{name}_d{distance}" for name in ("coarseness", "contrast", "busyness", "complexity"))
    if len(present) < 2:
        return dict(zip(names, (MAX_COARSENESS if total else 0.0, 0.0, 0.0, 0.0), strict=True))
    shares = counts / total
    weighted = shares * differences
    gaps = np.abs(present[:, None] - present)
    mass = present * counts
    spread = np.abs(mass[:, None] - mass).sum() / total
    coarseness = 1 / max(weighted.sum(), 1 / MAX_COARSENESS)
    contrast = shares @ gaps**2 @ shares / (len(present) * (len(present) - 1)) * differences.sum() / total
    busyness = weighted.sum() / spread if spread else 0.0
    complexity = (gaps * (weighted[:, None] + weighted) / (shares[:, None] + shares)).sum() / total
    return dict(zip(names, (coarseness, contrast, busyness, complexity), strict=True))


def _matrix(region: Region, distance: int) -> tuple[np.ndarray, np.ndarray]:
    """For each level from 0, how many voxels have it, and the sum of their differences."""
    counts, differences = np.zeros(region.bins + 1, np.int64), np.zeros(region.bins + 1)
    plane, row, _ = region.inside.strides
    scratch = np.zeros((2 * distance + 4, plane), np.uint32)
    _sweep(region.levels, region.positions, row, distance, scratch, counts, differences)
    return counts, differences


@kernel
def _sweep(
    levels: np.ndarray,
    positions: np.ndarray,
    row: int,
    distance: int,
    scratch: np.ndarray,
    counts: np.ndarray,
    differences: np.ndarray,
) -> None:
    """Sum each cube one axis at a time, keeping only the few planes that it spans, which stay in the CPU's cache."""
    width, plane = 2 * distance + 1, scratch.shape[1]
    packed, lines, cubes = scratch[width], scratch[width + 1], scratch[width + 2]
    index = 0
    for z in range(len(levels) // plane):
        source, squares = levels[z * plane :], scratch[z % width]
        for at in range(plane):
            packed[at] = source[at] + (np.uint32(source[at] > 0) << COUNT_BIT)
            cubes[at] -= squares[at]
        _window_sums(packed, 1, distance, lines)
        _window_sums(lines, row, distance, squares)
        for at in range(plane):
            cubes[at] += squares[at]

        start = (z - distance) * plane
        while index < len(positions) and np.int64(positions[index]) < start + plane:
            level, cube = levels[positions[index]], np.int64(cubes[positions[index] - np.uint64(start)])
            neighbours = (cube >> COUNT_BIT) - 1
            if neighbours:
                counts[level] += 1
                differences[level] += abs(level - ((cube & (1 << COUNT_BIT) - 1) - np.int64(level)) / neighbours)
            index += 1


@kernel
def _window_sums(values: np.ndarray, step: int, distance: int, sums: np.ndarray) -> None:
    """Add to each value those within `distance` steps of it. The ends lie in the margin and are left alone."""
    reach = distance * step
    inner, running = sums[reach:], values[reach:]
    for offset in range(step, reach + 1, step):
        before, after = values[reach - offset :], values[reach + offset :]
        for at in range(len(values) - 2 * reach):
            inner[at] = running[at] + before[at] + after[at]
        running = inner
