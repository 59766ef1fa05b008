"""Score evidence maps against masks, which no label-only model has seen."""

from collections.abc import Sequence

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


def localisation(distances: Sequence[float], unit: str = "mm") -> dict[str, float | int]:
    """The figures for the report, from the distance between each map's peak and its tumour."""
    if not distances:
        return {}
    gaps = np.array(distances)
    return {
        "Maps scored against a mask": len(gaps),
        "Share with the peak inside the tumour": float(np.mean(gaps == 0)),
        f"Share with the peak within {NEAR_MM:g} {unit}": float(np.mean(gaps <= NEAR_MM)),
        f"Median distance ({unit})": float(np.median(gaps)),
    }
