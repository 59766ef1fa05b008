"""Tumours of several kinds, as layers to lay over a head."""

from collections.abc import Callable

import numpy as np

from slicewise.cohorts.demo.anatomy import Head, Layer
from slicewise.cohorts.demo.grid import ellipsoid

BRATS_LABELS = {"oedema": 2, "core": 1, "necrosis": 1, "enhancing": 4}
ENHANCING_SHARE_OF_LOW_GRADES = 0.2


def glioma(head: Head, rng: np.random.Generator) -> list[Layer]:
    """A ragged enhancing ring around necrosis, in a wide field of oedema."""
    mass = _mass(head, rng, radius=rng.uniform(17, 25), depths=(22, 38), roughness=1.8)
    oedema = mass + rng.uniform(6, 11) + 2.5 * head.grid.field(rng, 14)
    necrosis = mass - rng.uniform(6, 8.5) + head.grid.field(rng, 7)
    return _layers(head, oedema=oedema, enhancing=mass, necrosis=necrosis)


def meningioma(head: Head, rng: np.random.Generator) -> list[Layer]:
    """A smooth, evenly enhancing ball with its base on the dura."""
    return _layers(head, enhancing=_mass(head, rng, radius=rng.uniform(16, 23), depths=(6, 11), roughness=0.3))


def metastasis(head: Head, rng: np.random.Generator) -> list[Layer]:
    """Several small enhancing lesions, each with a rim of oedema."""
    count = rng.integers(4, 8)
    lesions = np.max([_mass(head, rng, radius=rng.uniform(8, 11), depths=(14, 36)) for _ in range(count)], axis=0)
    return _layers(head, oedema=lesions + 3, enhancing=lesions)


def low_grade_glioma(head: Head, rng: np.random.Generator) -> list[Layer]:
    """A dark, even mass with little oedema. A few have an enhancing patch."""
    radius = rng.uniform(14, 24)
    mass = _mass(head, rng, radius=radius, depths=(20, 36), roughness=1.2)
    depths = {"oedema": mass + rng.uniform(3, 7) + 1.5 * head.grid.field(rng, 14), "core": mass}
    if rng.random() < ENHANCING_SHARE_OF_LOW_GRADES:
        depths["enhancing"] = mass - 0.65 * radius + 2.5 * head.grid.field(rng, 6)
    return _layers(head, **depths)


TUMOURS: dict[str, Callable[[Head, np.random.Generator], list[Layer]]] = {
    "normal": lambda head, rng: [],
    "glioma": glioma,
    "meningioma": meningioma,
    "metastasis": metastasis,
    "LGG": low_grade_glioma,
    "GBM": glioma,
}


def segment(head: Head, tumour: list[Layer]) -> np.ndarray:
    """The tumour's mask, with BraTS's labels."""
    mask = np.zeros(head.grid.shape, np.uint8)
    for tissue, share in tumour:
        mask[share > 0.5] = BRATS_LABELS[tissue]
    return mask


def _mass(
    head: Head, rng: np.random.Generator, radius: float, depths: tuple[float, float], roughness: float = 0
) -> np.ndarray:
    """Depth below the surface of a lump whose centre lies between two depths under the dura."""
    # The top and bottom slices are left alone, so that no lump leaves the field of view.
    allowed = (head.depth > depths[0]) & (head.depth < depths[1]) & (np.abs(head.grid.axes[2]) < 32)
    voxel = np.unravel_index(rng.choice(np.flatnonzero(allowed)), head.grid.shape)
    centre = (head.grid.affine @ [*voxel, 1])[:3]
    depth = ellipsoid(head.grid.axes, centre, radius * rng.uniform(0.88, 1.12, 3))
    return depth + roughness * head.grid.field(rng, 10) if roughness else depth


def _layers(head: Head, **depths: np.ndarray) -> list[Layer]:
    """Turn depths into layers that stop at the dura."""
    return [(tissue, head.grid.share(np.minimum(depth, head.depth))) for tissue, depth in depths.items()]
