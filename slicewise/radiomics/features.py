"""All the features of one region."""

from collections.abc import Sequence

import numpy as np

from slicewise.errors import InputError
from slicewise.radiomics.settings import check_bins

DISTANCES = (1, 2, 3)


def region_features(
    voxels: np.ndarray,
    mask: np.ndarray,
    spacing: Sequence[float] | np.ndarray = (1.0, 1.0, 1.0),
    *,
    bins: int = 64,
    distances: Sequence[int] = DISTANCES,
) -> dict[str, float]:
    """The 207 features of the voxels under a mask, with no preprocessing. All are finite, and all 0 if it is empty.

    Args:
        voxels: (X, Y, Z) intensities.
        mask: (X, Y, Z), non-zero inside the region.
        spacing: Millimetres between voxels along each axis.
        bins: Grey levels, spread evenly from the region's darkest voxel to its brightest.
        distances: In voxels, for co-occurrence and neighbourhoods: any of 1, 2 and 3. Each gives 50 features.

    Example:
        >>> features = region_features(np.arange(27).reshape(3, 3, 3), np.ones((3, 3, 3)))
        >>> len(features), features["histogram_median"]
        (207, 13.0)
    """
    from slicewise.radiomics import glcm, glrlm, glszm, histogram, ngtdm, shape
    from slicewise.radiomics.region import discretise

    check_bins(bins)
    voxels, mask, spacing = np.asarray(voxels), np.asarray(mask, bool), np.array(spacing, np.float64)
    if voxels.ndim != 3 or mask.shape != voxels.shape:
        raise InputError(f"The voxels have the shape {voxels.shape} and the mask {mask.shape}. Give both as (X, Y, Z).")
    if spacing.shape != (3,) or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError(f"spacing is {spacing.tolist()}. Give three positive sizes in millimetres.")
    if not set(distances) <= set(DISTANCES):
        raise InputError(f"distances is {list(distances)}. Choose among 1, 2 and 3.")
    if not mask.any():
        one_voxel = np.ones((1, 1, 1))
        return dict.fromkeys(region_features(one_voxel, one_voxel, bins=2, distances=distances), 0.0)

    region = discretise(voxels, mask, spacing, int(bins), margin=max(distances, default=1))
    families = [
        ("histogram", histogram.histogram_features(region)),
        ("shape", shape.shape_features(region)),
        *(("glcm", glcm.glcm_features(region, distance)) for distance in distances),
        ("glrlm", glrlm.glrlm_features(region)),
        *(("ngtdm", ngtdm.ngtdm_features(region, distance)) for distance in distances),
        ("glszm", glszm.glszm_features(region)),
    ]
    return {f"{family}_{name}": float(value) for family, features in families for name, value in features.items()}
