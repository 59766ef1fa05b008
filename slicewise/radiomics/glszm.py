"""Grey-level size zones: 26-connected groups of voxels with one level."""

from functools import cache

import numpy as np

from slicewise.radiomics.region import DIRECTIONS, Region, kernel
from slicewise.radiomics.summaries import central_moments, emphases

# The voxels' positions, their matches behind them, the table of `_links`, and each link's step, with 0 for none.
Graph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def glszm_features(region: Region) -> dict[str, float]:
    """13 features."""
    zone_levels, zone_sizes = _zones(region)
    # Few sizes occur, so only those get a column.
    occurs = np.bincount(zone_sizes) > 0
    sizes = np.flatnonzero(occurs)
    columns = np.empty(len(occurs), np.int64)
    columns[sizes] = np.arange(len(sizes))
    cells = (zone_levels.astype(np.int64) - 1) * len(sizes) + columns[zone_sizes]
    counts = np.bincount(cells, minlength=region.bins * len(sizes)).reshape(region.bins, -1).astype(np.float64)

    features = emphases(counts, sizes.astype(np.float64), ("small", "large", "zone", "size"))
    features["grey_level_variance"] = central_moments(counts.sum(axis=1) / len(cells), np.arange(region.bins))[1]
    features["zone_size_variance"] = central_moments(counts.sum(axis=0) / len(cells), sizes)[1]
    return {name: float(value) for name, value in features.items()}


def _zones(region: Region) -> tuple[np.ndarray, np.ndarray]:
    """Each zone's level and size. One pass grows pieces of zones, and a second joins the pieces that touch."""
    graph = region.positions, region.matches[0], _links(), np.append(region.steps, 0).view(np.uint64)
    pieces = np.empty(len(region.levels), np.uint32)
    sizes, founders, bridges = np.zeros((3, len(region.positions)), np.uint32)
    count, bridged = _grow(graph, pieces, sizes, founders, bridges)
    parents = np.arange(count, dtype=np.uint32)
    _join(graph, pieces, sizes, parents, bridges[:bridged])
    roots = np.flatnonzero(sizes[:count] > 0)
    return region.levels[founders[roots]], sizes[roots].astype(np.int64)


@cache
def _links() -> np.ndarray:
    """(8192, 4): for each set of matching neighbours behind a voxel, one direction from each group that touch.

    Earlier voxels that touch are in one zone already, so most voxels need one link instead of up to 13. Unused places
    hold 13.
    """
    flags = 1 << np.arange(len(DIRECTIONS))
    touching = (np.abs(DIRECTIONS[:, None] - DIRECTIONS).max(axis=2) <= 1) @ flags
    left = np.arange(2 * flags[-1])
    grown = np.bitwise_or.reduce(np.where(left[:, None] & flags, touching, 0), axis=1)
    links = np.empty((len(left), 4), np.uint8)
    for link in links.T:
        group = left & -left
        link[:] = np.where(left, np.bitwise_count(group - 1), len(DIRECTIONS))
        for _ in DIRECTIONS:
            group = grown[group] & left
        left = left & ~group
    return links


@kernel
def _grow(
    graph: Graph,
    pieces: np.ndarray,
    sizes: np.ndarray,
    founders: np.ndarray,
    bridges: np.ndarray,
) -> tuple[int, int]:
    """Add each voxel to the piece of its first link, and list as bridges those with a second. Returns both counts."""
    positions, behind, links, steps = graph
    count = bridged = np.uint64(0)
    for index in range(len(positions)):
        position, step = positions[index], steps[links[behind[index], 0]]
        # With no link the step is 0, so the voxel reads back the new piece that was just written.
        pieces[position], founders[count], bridges[bridged] = count, position, index
        piece = pieces[position - step]
        pieces[position] = piece
        sizes[piece] += 1
        count += np.uint64(step == 0)
        bridged += np.uint64(steps[links[behind[index], 1]] != 0)
    return int(count), int(bridged)


@kernel
def _join(
    graph: Graph,
    pieces: np.ndarray,
    sizes: np.ndarray,
    parents: np.ndarray,
    bridges: np.ndarray,
) -> None:
    """Unite pieces by Rem's algorithm, then move each one's size to its root, which is the first piece of its zone."""
    positions, behind, links, steps = graph
    for index in bridges:
        for link in range(1, links.shape[1]):
            step = steps[links[behind[index], link]]
            if step == 0:
                break
            one, other = pieces[positions[index]], pieces[positions[index] - step]
            while parents[one] != parents[other]:
                if parents[one] < parents[other]:
                    one, other = other, one
                above = parents[one]
                parents[one] = parents[other]
                one = above
    for piece in range(len(parents) - 1, 0, -1):
        size, sizes[piece] = sizes[piece], 0
        sizes[parents[piece]] += size
