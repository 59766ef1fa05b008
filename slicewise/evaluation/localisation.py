"""Score evidence maps against masks, which no label-only model has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slicewise.imaging.scan import Scan

NEAR_MM = 5.0


def distance_to(mask: Scan, point: np.ndarray) -> float | None:
    """Millimetres from a point in the world to the nearest voxel that the mask marks. None if it marks none."""
    marked = np.argwhere(mask.voxels)
    if not len(marked):
        return None
    index = np.linalg.solve(mask.affine, [*point, 1])[:3]
    # A voxel is a box, and in a thick slice its centre may be several millimetres from a point inside it.
    gaps = (np.abs(marked - index) - 0.5).clip(0) * mask.spacing
    return float(np.sqrt((gaps**2).sum(1).min()))


@dataclass(frozen=True)
class Localisation:
    """The distance between each map's peak and its tumour.

    Args:
        distances: At least one.
        unit: "mm", or "pixels" for images that have no geometry.
    """

    distances: Sequence[float]
    unit: str

    def figures(self) -> dict[str, float | int]:
        """For the report, by name."""
        return {
            "Maps scored against a mask": len(self.distances),
            "Share with the peak inside the tumour": self._share_within(0),
            f"Share with the peak within {NEAR_MM:g} {self.unit}": self._share_within(NEAR_MM),
            f"Median distance ({self.unit})": float(np.median(self.distances)),
        }

    def summary(self) -> str:
        """For the console."""
        return f"{self._share_within(NEAR_MM):.0%} of the maps peak within {NEAR_MM:g} {self.unit} of the tumour"

    def _share_within(self, distance: float) -> float:
        return float(np.mean(np.array(self.distances) <= distance))
