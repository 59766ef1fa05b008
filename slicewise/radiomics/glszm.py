"""Grey-level size zones: 26-connected groups of voxels with one level."""

import numpy as np

from slicewise.radiomics.region import Region, kernel
from slicewise.radiomics.summaries import central_moments, emphases


def glszm_features(region: Region) -> dict[str, float]:
    """13 features."""
    parents = np.empty(len(region.levels), np.uint32)
    parents[region.positions.view(np.int64)] = region.positions
    for pairs, step in zip(region.equal_pairs, region.steps, strict=True):
        _join(pairs, step, parents)
    zones = np.empty((2, len(region.positions)), np.int64)
    zone_levels, zone_sizes = zones[:, : _list_zones(region.levels, region.positions, parents, zones)]

    # Few sizes occur, so only those get a column.
    occurs = np.bincount(zone_sizes) > 0
    sizes = np.flatnonzero(occurs)
    columns = np.empty(len(occurs), np.int64)
    columns[sizes] = np.arange(len(sizes))
    cells = (zone_levels - 1) * len(sizes) + columns[zone_sizes]
    counts = np.bincount(cells, minlength=region.bins * len(sizes)).reshape(region.bins, -1).astype(np.float64)

    features = emphases(counts, sizes.astype(np.float64), ("small", "large", "zone", "size"))
    features["grey_level_variance"] = central_moments(counts.sum(axis=1) / len(cells), np.arange(region.bins))[1]
    features["zone_size_variance"] = central_moments(counts.sum(axis=0) / len(cells), sizes)[1]
    return {name: float(value) for name, value in features.items()}


@kernel
def _join(pairs: np.ndarray, step: int, parents: np.ndarray) -> None:
    """Rem's union-find with splicing. A voxel's parent never lies before it, so a zone's root is its last voxel."""
    for position in pairs:
        one, other = np.uint32(position), np.uint32(position + step)
        while parents[one] != parents[other]:
            if parents[one] > parents[other]:
                one, other = other, one
            above = parents[one]
            parents[one] = parents[other]
            if above == one:
                break
            one = above


@kernel
def _list_zones(levels: np.ndarray, positions: np.ndarray, parents: np.ndarray, zones: np.ndarray) -> int:
    """Fill (2, N) `zones` with each zone's level and size, and return how many there are.

    Going backwards meets a parent before its children, by when its entry has become the number of its zone.
    """
    count = 0
    for index in range(len(positions) - 1, -1, -1):
        position = positions[index]
        parent = parents[position]
        zones[0, count], zones[1, count] = levels[position], 0
        parents[position] = count
        zone = parents[parent]
        parents[position] = zone
        zones[1, zone] += 1
        count += parent == position
    return count
