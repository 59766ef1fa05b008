"""Cut a scan down to its tumour, which is a small share of it."""

import numpy as np

from slicewise.errors import InputError
from slicewise.imaging.resampling import resample
from slicewise.imaging.scan import Scan

MAX_RESAMPLED_VOXELS = 100_000_000


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The box around the non-zero voxels of an (X, Y, Z) mask, which must have some."""
    along_z = np.flatnonzero(mask.any(axis=(0, 1)))
    shadow = np.asarray(mask[:, :, along_z[0] : along_z[-1] + 1].any(axis=2))
    occupied = np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0)), along_z
    return tuple(slice(max(along[0] - margin, 0), along[-1] + 1 + margin) for along in occupied)


def cropped(scan: Scan, box: tuple[slice, ...]) -> Scan:
    """The part of a scan in a box, in its place."""
    affine = scan.affine.copy()
    affine[:, 3] = scan.affine @ [*(side.start for side in box), 1]
    return Scan(scan.voxels[box], affine)


def with_cubic_voxels(image: Scan, mask: Scan, size: float) -> tuple[Scan, Scan]:
    """An image and its mask on a grid of `size` millimetres with the same centre. A single slice stays one."""
    lengths = np.array(image.voxels.shape)
    stretch = np.where(lengths > 1, size / image.spacing, 1)
    # Rounding keeps the last bits of a header's spacing from adding a plane.
    shape = np.ceil((lengths / stretch).round(3)).clip(min=1).astype(int)
    if shape.prod(dtype=float) > MAX_RESAMPLED_VOXELS:
        raise InputError(
            f"voxel_mm {size:g} would make the tumour's box {' x '.join(map(str, shape))} voxels, where the limit is "
            f"{MAX_RESAMPLED_VOXELS:,} in all. Choose larger voxels."
        )
    mapping = np.diag([*stretch, 1])
    mapping[:3, 3] = (lengths - 1 - stretch * (shape - 1)) / 2
    grid = Scan(np.broadcast_to(0, shape), image.affine @ mapping)
    return resample(image, grid), resample(mask, grid, nearest=True)
