"""A healthy head, different for every patient."""

from dataclasses import dataclass

import numpy as np

from slicewise.cohorts.demo.grid import Grid, ellipsoid

# A tissue's name and its share of each voxel. Later layers cover earlier ones.
Layer = tuple[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Head:
    """One patient's anatomy.

    Args:
        grid: Where it is drawn.
        layers: Its tissues, from the outside in.
        depth: (X, Y, Z), millimetres below the dura.
    """

    grid: Grid
    layers: list[Layer]
    depth: np.ndarray


def draw_head(grid: Grid, rng: np.random.Generator) -> Head:
    """Draw scalp, skull, folded cortex, white matter, deep nuclei and ventricles, in a random size and pose."""
    x, y, z = grid.axes
    turn, (right, forward) = rng.uniform(-0.16, 0.16), rng.uniform(-3, 3, 2).tolist()
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    x, y = cos * (x - right) + sin * (y - forward), cos * (y - forward) - sin * (x - right)
    z = z - rng.uniform(-4, 4)

    # The head narrows towards the brow.
    taper = 1 + rng.uniform(0.04, 0.14) * y / 80
    radii = rng.uniform((60, 74, 58), (72, 86, 68))
    depth = ellipsoid((x * taper, y, z), (0, 0, 0), radii) + 0.9 * grid.field(rng, 40)
    skull, scalp, atrophy = rng.uniform(3.5, 6), rng.uniform(4, 6), rng.uniform(0, 1)

    # A sulcus runs where a random field crosses zero, and closes on its way in.
    from_sulcus = 9 * np.abs(grid.field(rng, rng.uniform(9, 12))) + 0.35 * np.maximum(depth - 9, 0)
    from_fissure = np.abs(x) + 0.3 * np.maximum(depth - 28, 0)
    below_pia = np.minimum(depth - 1.5 - 1.5 * atrophy, np.minimum(from_sulcus, from_fissure) - 0.8 * atrophy)

    # The lateral ventricles bow away from the midline at both ends.
    sideways = np.abs(x) - 0.012 * y**2
    width = 3.5 + 4 * atrophy + rng.uniform(0, 1.5)
    ventricles = ellipsoid((sideways, y, z), (width + 1, 0, 6), (width, rng.uniform(26, 36), 11 + 6 * atrophy))
    nuclei = ellipsoid((np.abs(x), y, z), (rng.uniform(19, 24), 2, -10), (9, rng.uniform(15, 21), 12))
    depths = {
        "scalp": depth + skull + scalp,
        "skull": depth + skull,
        "fluid": depth,
        "grey": below_pia,
        "white": np.minimum(below_pia - rng.uniform(2.5, 3.5), -nuclei),
        "ventricle": ventricles,
    }
    return Head(grid, [(tissue, grid.share(below)) for tissue, below in depths.items()], depth)
