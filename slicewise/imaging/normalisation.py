"""MRI has no units: put every scan on one scale."""

from typing import Literal

import numpy as np

from slicewise.imaging.foreground import intensity_range, sample, tissue_mask
from slicewise.imaging.scan import Scan

Normalisation = Literal["median", "percentile", "whitestripe"]

# Where `median` puts the median tissue. Enhancement up to three times as bright stays below 1.
TISSUE_LEVEL = 0.35


def display_window(scan: Scan, method: Normalisation, modality: str, levels: tuple[float, float]) -> tuple[float, float]:
    """The intensities that become 0 and 1, given the scan's `intensity_range`."""
    low, high = levels
    if method == "percentile":
        return low, high
    values = sample(scan.voxels)
    tissue = values[tissue_mask(values, levels)]
    if not len(tissue):
        return low, high
    return low, low + (float(np.median(tissue)) - low) / TISSUE_LEVEL


def normalised(scan: Scan, method: Normalisation, modality: str, levels: tuple[float, float] | None = None) -> Scan:
    """The scan as C-ordered float32 in [0, 1]. `levels` is its `intensity_range`, if that is known."""
    low, high = display_window(scan, method, modality, levels or intensity_range(scan.voxels))
    voxels = np.subtract(scan.voxels, np.float32(low), dtype=np.float32, order="C")
    voxels *= np.float32(1 / ((high - low) or 1))
    return Scan(voxels.clip(0, 1, out=voxels), scan.affine, scan.has_geometry)
