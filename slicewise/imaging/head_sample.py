"""The head on a coarse grid: all that an estimate of its intensities needs to look at."""

from dataclasses import dataclass

import numpy as np

from slicewise.imaging.foreground import foreground_box, intensity_range, tissue_mask
from slicewise.imaging.orientation import canonical
from slicewise.imaging.scan import Scan

# Voxels this many times brighter than the tissue's 99th percentile would only stretch a histogram.
OUTLIER_LEVEL = 2.0


@dataclass(frozen=True, eq=False)
class HeadSample:
    """Evenly spaced voxels of the box around a head, with axes in RAS+ order.

    Args:
        values: (X, Y, Z), float64.
        tissue: (X, Y, Z), which of them are neither air, padding nor outliers.
        indices: For each axis, where the samples lie in the canonical scan.
        zero: The value that means no signal: 0, unless the scan has been shifted below it.
    """

    values: np.ndarray
    tissue: np.ndarray
    indices: tuple[np.ndarray, ...]
    zero: float


def sample_head(scan: Scan, size: int) -> HeadSample:
    """About `size` voxels, as far apart along each axis as the slice thickness allows, however the scan was stored."""
    scan = canonical(scan)
    low, high = intensity_range(scan.voxels)
    box = foreground_box(scan.voxels, (low, high))
    lengths = np.array([side.stop - side.start for side in box])
    steps = np.ones(3, dtype=int)
    while np.prod(np.ceil(lengths / steps)) > size:
        # Rounding keeps the last bits of an oblique affine from breaking ties.
        steps[np.argmin(np.where(steps < lengths, (steps * scan.spacing).round(3), np.inf))] += 1
    indices = tuple(np.arange(side.start, side.stop, step) for side, step in zip(box, steps, strict=True))
    values = np.ascontiguousarray(scan.voxels[np.ix_(*indices)], dtype=np.float64)
    # Skull stripping pads with exact zeros, even where the tissue around them has been made negative.
    tissue = tissue_mask(values, (low, high)) & (values != 0) & (values <= low + OUTLIER_LEVEL * (high - low))
    return HeadSample(values, tissue, indices, min(low, 0.0))
