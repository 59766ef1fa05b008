"""A region's voxels, laid out so that a neighbour is a fixed step away and needs no bounds check."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numba import njit
from numba.core.types import Array, float64, int64, uint64

from slicewise.errors import InputError
from slicewise.radiomics.cropping import bounding_box

# (13, 3): one of each opposite pair among the 26 neighbours, the one that lies later in memory.
DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
# Kernels work on this many voxels at a time, so that their scratch space stays in the CPU's nearest cache.
BLOCK = 1024

kernel = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True, eq=False)
class Region:
    """A region that has at least one voxel. Its axes are the scan's in reverse, as they lie in a NIfTI file.

    Indices are unsigned throughout, which spares the kernels a test for negative ones at every look-up.

    Args:
        inside: (Z, Y, X), which voxels belong to it, with an empty margin as wide as the longest distance.
        levels: (Z * Y * X,) uint16, the grey level from 1 to `bins`, and 0 outside.
        positions: (N,) uint64, ascending: where its voxels lie in `levels`.
        rows: (R, 2), the first position of each unbroken row of them, and the one past its last.
        values: (N,) float64, their intensities.
        level_counts: (bins,), how many have each grey level.
        spacing: (3,), millimetres.
        usable: (13,), the directions that stay within the scan: all of them in a volume, 4 in a single slice.
    """

    inside: np.ndarray
    levels: np.ndarray
    positions: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    level_counts: np.ndarray
    spacing: np.ndarray
    usable: np.ndarray

    @property
    def bins(self) -> int:
        """The number of grey levels."""
        return len(self.level_counts)

    @cached_property
    def steps(self) -> np.ndarray:
        """(13,), from a position to its neighbour in each direction."""
        return np.asarray(DIRECTIONS @ self.inside.strides)

    @cached_property
    def matches(self) -> np.ndarray:
        """(2, N) uint16. Bit d says whether the neighbour behind, or ahead, in direction d has the voxel's level."""
        found = np.empty((2, len(self.positions)), np.uint16)
        for steps, bits in zip((-self.steps, self.steps), found, strict=True):
            _match(self.levels, self.positions, steps, np.empty(BLOCK, np.uint16), bits)
        return found


def discretise(voxels: np.ndarray, mask: np.ndarray, spacing: np.ndarray, bins: int, margin: int) -> Region:
    """Give the voxels under an (X, Y, Z) mask their grey levels, by IBSI's rule for a fixed number of bins."""
    usable = ~DIRECTIONS[:, np.equal(mask.T.shape, 1)].any(axis=1) | (mask.size == 1)
    box = bounding_box(mask)
    voxels, mask = voxels[box].T.astype(np.float64, copy=False), mask[box].T
    inside = np.zeros(np.add(mask.shape, 2 * margin), bool)
    inside[(slice(margin, -margin),) * 3] = mask
    rows = np.flatnonzero(inside.ravel()[1:] != inside.ravel()[:-1]).reshape(-1, 2) + 1
    count = np.count_nonzero(inside)
    positions, values = np.empty(count, np.uint64), np.empty(count)
    _gather(voxels, rows, margin, positions, values)

    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise InputError("The region holds NaN or infinite intensities. Leave those voxels out of the mask.")
    levels, counts = np.zeros(inside.size, np.uint16), np.zeros(bins, np.int64)
    _assign_levels(values, low, (high - low) or 1.0, positions, levels, counts)
    return Region(inside, levels, positions, rows, values, counts, spacing[::-1], np.asarray(usable))


# The signature admits any memory order, so that this is compiled once.
@njit((Array(float64, 3, "A", readonly=True), int64[:, ::1], int64, uint64[::1], float64[::1]), cache=True, nogil=True)
def _gather(voxels: np.ndarray, rows: np.ndarray, margin: int, positions: np.ndarray, values: np.ndarray) -> None:
    height, width = voxels.shape[1] + 2 * margin, voxels.shape[2] + 2 * margin
    index = np.uint64(0)
    for row in range(len(rows)):
        line = rows[row, 0] // width
        source, origin = voxels[line // height - margin, line % height - margin], line * width + margin
        for position in range(rows[row, 0], rows[row, 1]):
            positions[index], values[index] = position, source[np.uint64(position - origin)]
            index += np.uint64(1)


@kernel
def _assign_levels(
    values: np.ndarray, low: float, span: float, positions: np.ndarray, levels: np.ndarray, counts: np.ndarray
) -> None:
    bins = len(counts)
    for index in range(len(values)):
        below = int(bins * (values[index] - low) / span)
        below -= below >= bins
        levels[positions[index]] = below + 1
        counts[below] += 1


@kernel
def _match(levels: np.ndarray, positions: np.ndarray, steps: np.ndarray, block: np.ndarray, bits: np.ndarray) -> None:
    """Compare whole stretches of the box, outside voxels and all, because that takes 16 or more in one instruction."""
    start = stop = np.int64(0)
    for index in range(len(positions)):
        position = np.int64(positions[index])
        if position >= stop:
            start, stop = position, min(position + BLOCK, np.int64(positions[-1]) + 1)
            own = levels[start:stop]
            for direction in range(len(steps) - 1, -1, -1):
                others = levels[start + steps[direction] :]
                for at in range(len(own)):
                    block[at] = np.uint16(block[at] << 1) | np.uint16(own[at] == others[at])
        bits[index] = block[np.uint64(position - start)] & (1 << len(steps)) - 1
