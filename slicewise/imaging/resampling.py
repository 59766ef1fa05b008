"""Put a scan on another scan's grid, through world space."""

from itertools import product

import numpy as np

from slicewise.errors import InputError
from slicewise.imaging.foreground import intensity_range
from slicewise.imaging.scan import Scan

# Grids agree if no voxel is further than this share of a voxel from its twin. Headers hold only float32.
SAME_GRID = 0.01
ASPECT_TOLERANCE = 0.02


def resample(scan: Scan, onto: Scan, *, nearest: bool = False) -> Scan:
    """The scan on the grid of `onto`.

    Grids that differ only by flips and the order of their axes give a view of the same voxels. Pictures have no
    place in the world, so they are taken to show the same field of view.

    Args:
        scan: What to resample.
        onto: Whose shape and affine the result has.
        nearest: For labels: keep the values and their type, with 0 outside the scan. Otherwise interpolation is
            linear, to float32, and the outside is the scan's background.

    Raises:
        InputError: The two do not overlap, or one has no geometry and its shape does not fit the other's.
    """
    placed = scan.has_geometry and onto.has_geometry
    mapping = np.linalg.solve(scan.affine, onto.affine) if placed else _same_field_of_view(scan, onto)
    voxels = _as_view(scan.voxels, mapping, onto.voxels.shape)
    if voxels is None:
        if not _overlaps(mapping, scan.voxels.shape, onto.voxels.shape):
            raise InputError(
                f"the two do not overlap: one is centred at {_centre(scan)} mm and the other at {_centre(onto)} mm. "
                "Check that they are of the same examination, and that neither lost its header's geometry."
            )
        voxels = _interpolate(scan.voxels, mapping, onto.voxels.shape, nearest)
    return Scan(voxels, onto.affine, onto.has_geometry)


def _centre(scan: Scan) -> str:
    centre = scan.affine[:3] @ [*(np.array(scan.voxels.shape) - 1) / 2, 1]
    return f"({', '.join(str(round(value)) for value in centre)})"


def _same_field_of_view(scan: Scan, onto: Scan) -> np.ndarray:
    """The (4, 4) map from an index of `onto` to an index of `scan` that lays their edges on each other."""
    axes = np.rint(np.linalg.solve(scan.affine[:3, :3] / scan.spacing, onto.affine[:3, :3] / onto.spacing))
    own, wanted = np.array(scan.voxels.shape), np.array(onto.voxels.shape)
    if scan.has_geometry or onto.has_geometry:
        if own[2] == wanted[2] == 1:
            axes = np.eye(3)
        elif not np.array_equal(axes, np.eye(3)):
            raise InputError(
                "one has no geometry and the other is not stored the same way round, so left and right are unknown. "
                "Save both as NIfTI with the same header."
            )
    scale = own / (np.abs(axes) @ wanted)
    if scale[2] != 1 or abs(scale[0] / scale[1] - 1) > ASPECT_TOLERANCE:
        first, second = (" x ".join(map(str, shape)) for shape in (own, wanted))
        raise InputError(
            f"their sizes are {first} and {second}, and there is no geometry to match them by. "
            "Save both with the same field of view and the same slices."
        )
    mapping = np.eye(4)
    mapping[:3, :3] = scale[:, None] * axes
    mapping[:3, 3] = (own - 1) / 2 - mapping[:3, :3] @ (wanted - 1) / 2
    return mapping


def _as_view(voxels: np.ndarray, mapping: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The voxels flipped, transposed and cropped, if the mapping does no more than that."""
    corners = np.array([(*corner, 1) for corner in product(*((0, length - 1) for length in shape))]).T
    whole = np.rint(mapping[:3]).astype(int)
    reached, steps = whole @ corners, np.abs(whole[:, :3])
    if (
        not np.array_equal(steps @ steps.T, np.eye(3))
        or np.abs(mapping[:3] @ corners - reached).max() > SAME_GRID
        or reached.min() < 0
        or (reached.max(axis=1) >= voxels.shape).any()
    ):
        return None
    box = voxels[tuple(slice(along.min(), along.max() + 1) for along in reached)]
    return np.flip(box, tuple(np.flatnonzero(whole[:, :3].sum(axis=1) < 0))).transpose(steps.argmax(axis=0))


def _overlaps(mapping: np.ndarray, own: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether the two boxes intersect, by the separating axis theorem, in the scan's index space."""
    edges = np.concatenate([np.diag(own), (mapping[:3, :3] * wanted).T])
    between = mapping[:3] @ [*(np.array(wanted) - 1) / 2, 1] - (np.array(own) - 1) / 2
    axes = np.cross(edges[:, None], edges[None]).reshape(-1, 3)
    axes = axes[np.linalg.norm(axes, axis=1) > 1e-6]
    return bool((np.abs(axes @ between) < np.abs(axes @ edges.T).sum(axis=1) / 2).all())


def _interpolate(voxels: np.ndarray, mapping: np.ndarray, shape: tuple[int, ...], nearest: bool) -> np.ndarray:
    import SimpleITK as sitk

    source = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    # ITK counts a voxel's outer half as inside, so single slices and the end slices of thick stacks survive.
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize([int(length) for length in shape])
    resampler.SetTransform(sitk.AffineTransform(mapping[:3, :3].ravel().tolist(), mapping[:3, 3].tolist()))
    resampler.SetInterpolator(sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear)
    if not nearest:
        resampler.SetOutputPixelType(sitk.sitkFloat32)
        resampler.SetDefaultPixelValue(intensity_range(voxels)[0])
    result = sitk.GetArrayFromImage(resampler.Execute(sitk.GetImageFromArray(source.T, isVector=False))).T
    return np.asarray(result, voxels.dtype if nearest else np.float32)
