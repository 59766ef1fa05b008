"""A region's voxels, laid out so that a neighbour is a fixed step away and needs no bounds check."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numba import njit

from slicewise.errors import InputError
from slicewise.radiomics.cropping import bounding_box

# (13, 3): one of each opposite pair among the 26 neighbours, the one that lies later in memory.
DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])

kernel = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True, eq=False)
class Region:
    """A region that has at least one voxel. Its axes are the scan's in reverse, as they lie in a NIfTI file.

    Indices are unsigned throughout, which spares the kernels a test for negative ones at every look-up.

    Args:
        inside: (Z, Y, X), which voxels belong to it, with an empty margin as wide as the longest distance.
        levels: (Z * Y * X,) uint16, the grey level from 1 to `bins`, and 0 outside.
        positions: (N,) uint64, ascending: where its voxels lie in `levels`.
        values: (N,) float64, their intensities.
        level_counts: (bins,), how many have each grey level.
        spacing: (3,), millimetres.
        steps: From a position to its neighbour in each direction. A single slice has 4 directions, a volume 13.
    """

    inside: np.ndarray
    levels: np.ndarray
    positions: np.ndarray
    values: np.ndarray
    level_counts: np.ndarray
    spacing: np.ndarray
    steps: np.ndarray

    @property
    def bins(self) -> int:
        """The number of grey levels."""
        return len(self.level_counts)

    @cached_property
    def equal_pairs(self) -> list[np.ndarray]:
        """For each direction, the positions whose neighbour has the same level. Runs and zones are made of these."""
        found = np.empty(len(self.positions), np.uint32)
        return [found[: _equal_pairs(self.levels, self.positions, step, found)].copy() for step in self.steps]


def discretise(voxels: np.ndarray, mask: np.ndarray, spacing: np.ndarray, bins: int, margin: int) -> Region:
    """Give the voxels under an (X, Y, Z) mask their grey levels, by IBSI's rule for a fixed number of bins."""
    directions = DIRECTIONS[~DIRECTIONS[:, np.equal(mask.T.shape, 1)].any(axis=1)] if mask.size > 1 else DIRECTIONS
    box = bounding_box(mask)
    voxels, mask = voxels[box], mask[box]
    values = voxels.T[mask.T].astype(np.float64, copy=False)
    low, high = values.min(), values.max()
    if not np.isfinite(high - low):
        raise InputError("The region holds NaN or infinite intensities. Leave those voxels out of the mask.")
    inside = np.zeros(np.add(mask.T.shape, 2 * margin), bool)
    inside[(slice(margin, -margin),) * 3] = mask.T
    positions = np.flatnonzero(inside).view(np.uint64)
    levels, counts = np.zeros(inside.size, np.uint16), np.zeros(bins, np.int64)
    _assign_levels(values, low, (high - low) or 1.0, positions, levels, counts)
    return Region(inside, levels, positions, values, counts, spacing[::-1], directions @ inside.strides)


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
def _equal_pairs(levels: np.ndarray, positions: np.ndarray, step: int, found: np.ndarray) -> int:
    count = np.uint64(0)
    for position in positions:
        # Always writing, and moving on only after a match, avoids a branch that could not be predicted.
        found[count] = position
        count += np.uint64(levels[position] == levels[position + np.uint64(step)])
    return int(count)
