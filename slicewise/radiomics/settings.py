"""The choices that shape a case's features."""

from dataclasses import dataclass
from typing import Literal

from slicewise.errors import InputError

MAX_BINS = 256


@dataclass(frozen=True)
class RadiomicsSettings:
    """How a scan is prepared and its intensities are binned.

    Args:
        modality: Which of a case's images to describe. An image with no stated modality is taken to be this one.
        bins: Grey levels for texture, spread evenly from each region's darkest voxel to its brightest.
        bias_correction: Whether to remove the bias field with N4.
        normalisation: `whitestripe` for z-scores against white matter, or `none` for the scan's own units.
        voxel_mm: Resample to cubic voxels of this size, which makes texture comparable between scans of different
            resolutions. By default each scan keeps its own grid.
    """

    modality: str = "t1ce"
    bins: int = 64
    bias_correction: bool = True
    normalisation: Literal["whitestripe", "none"] = "whitestripe"
    voxel_mm: float | None = None

    def __post_init__(self) -> None:
        check_bins(self.bins)
        if self.normalisation not in ("whitestripe", "none"):
            raise InputError(f"There is no normalisation '{self.normalisation}'. Choose whitestripe or none.")
        if self.voxel_mm is not None and not 0.01 <= self.voxel_mm <= 100:
            raise InputError(f"voxel_mm is {self.voxel_mm}. Give a size from 0.01 to 100 millimetres, such as 1.")


def check_bins(bins: int) -> None:
    """Refuse a number of grey levels that the texture matrices cannot have."""
    if bins not in range(2, MAX_BINS + 1):
        raise InputError(f"bins is {bins}. Give a whole number from 2 to {MAX_BINS}, such as 64.")
