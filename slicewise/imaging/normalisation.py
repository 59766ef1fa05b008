"""MRI has no units: put every scan on one scale."""

from typing import Literal

import numpy as np

from slicewise.imaging.foreground import intensity_range, sample, tissue_mask
from slicewise.imaging.scan import Scan

Normalisation = Literal["median", "percentile", "whitestripe"]

# Where the reference tissue lands. Enhancement up to three times as bright stays below 1.
TISSUE_LEVEL = 0.35


def display_window(
    scan: Scan, method: Normalisation, modality: str, levels: tuple[float, float]
) -> tuple[float, float]:
    """The intensities that become 0 and 1, given the scan's `intensity_range`."""
    low, high = levels
    if method == "percentile":
        return low, high
    if method == "whitestripe":
        from slicewise.imaging.whitestripe import stripe_statistics

        reference = stripe_statistics(scan, modality)[0]
    else:
        values = sample(scan.voxels)
        tissue = values[tissue_mask(values, levels)]
        reference = float(np.median(tissue)) if len(tissue) else high
    return low, low + (reference - low) / TISSUE_LEVEL


def normalised(scan: Scan, method: Normalisation, modality: str, levels: tuple[float, float] | None = None) -> Scan:
    """The scan as float32 in [0, 1]. `levels` is its `intensity_range`, if that is known."""
    low, high = display_window(scan, method, modality, levels or intensity_range(scan.voxels))
    voxels = np.subtract(scan.voxels, np.float32(low), dtype=np.float32, order="C")
    voxels *= np.float32(1 / ((high - low) or 1))
    return Scan(voxels.clip(0, 1, out=voxels), scan.affine, scan.has_geometry)
