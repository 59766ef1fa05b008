"""A volume to a sequence of equal slices, and maps on those slices back to the world."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slicewise.imaging.scan import Scan

Plane = Literal["axial", "coronal", "sagittal"]
Box = tuple[slice, slice, slice]

# The RAS axes that become (slice, row, column). Rows and columns then run backwards, as a radiologist views them.
VIEW_AXES: dict[Plane, tuple[int, int, int]] = {"axial": (2, 1, 0), "coronal": (1, 2, 0), "sagittal": (0, 2, 1)}


@dataclass(frozen=True, eq=False)
class Slices:
    """A case as a network sees it.

    Args:
        pixels: (slices, modalities, rows, columns), float16 in [0, 1]. An absent modality is zero.
        affine: From (slice, row, column) to RAS+ millimetres.
    """

    pixels: np.ndarray
    affine: np.ndarray


def view_axes(shape: tuple[int, ...], plane: Plane) -> tuple[int, int, int]:
    """The (slice, row, column) axes of a RAS array. A single slice is viewed in its own plane."""
    if 1 in shape:
        return next(axes for axes in VIEW_AXES.values() if shape[axes[0]] == 1)
    return VIEW_AXES[plane]


def in_view(scan: Scan, plane: Plane) -> Scan:
    """A RAS scan indexed by (slice, row, column), with no copy."""
    axes = view_axes(scan.voxels.shape, plane)
    voxels = scan.voxels.transpose(axes)[:, ::-1, ::-1]
    flip = np.diag([1.0, -1.0, -1.0, 1.0])
    flip[1:3, 3] = np.array(voxels.shape[1:]) - 1
    return Scan(voxels, scan.affine[:, [*axes, 3]] @ flip, scan.has_geometry)


def grid_affine(steps: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """From the index of a cell, `steps` voxels wide, to voxel indices, given the first cell's outer corner."""
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = corner + steps / 2 - 0.5
    return affine


def slab_weights(length: int, count: int) -> np.ndarray:
    """(count, length): the mean over each of `count` equal slabs, so that no slice, and no lesion, is skipped."""
    edges = np.linspace(0, length, count + 1)[:, None]
    covered = np.clip(edges - np.arange(length), 0, 1)
    return np.asarray(np.diff(covered, axis=0) * count / length, np.float32)


def resize_weights(length: int, count: int, step: float) -> np.ndarray:
    """(count, length): antialiased cubic interpolation at `count` centred points, `step` pixels apart."""
    centres = (np.arange(count)[:, None] - (count - 1) / 2) * step + (length - 1) / 2
    margin = int(np.ceil(count * step)) + 4
    distance = np.abs(np.arange(-margin, length + margin) - centres) / max(step, 1)
    near = 1.5 * distance**3 - 2.5 * distance**2 + 1
    far = -0.5 * distance**3 + 2.5 * distance**2 - 4 * distance + 2
    weights = np.where(distance < 1, near, np.where(distance < 2, far, 0))
    return np.asarray(weights[:, margin:-margin] / weights.sum(1, keepdims=True), np.float32)


def fit_to_grid(view: Scan, size: tuple[int, int], max_slices: int) -> Scan:
    """Scale a (slice, row, column) float32 volume into the middle of slices of `size`, keeping its proportions."""
    shape, spacing = np.array(view.voxels.shape), view.spacing
    count = min(int(shape[0]), max_slices)
    pixel_mm = (shape[1:] * spacing[1:] / size).max()
    steps = np.array([shape[0] / count, *(pixel_mm / spacing[1:])])
    voxels = view.voxels
    if count < shape[0]:
        voxels = np.tensordot(slab_weights(shape[0], count), voxels, 1)
    voxels = resize_weights(shape[1], size[0], steps[1]) @ voxels @ resize_weights(shape[2], size[1], steps[2]).T
    corner = (shape - steps * (count, *size)) / 2
    return Scan(voxels.clip(0, 1), view.affine @ grid_affine(steps, corner), view.has_geometry)


def cropped(scan: Scan, box: Box) -> Scan:
    """The part of a scan inside a box, in the same place in the world."""
    shift = grid_affine(np.ones(3), np.array([side.start for side in box]))
    return Scan(scan.voxels[box], scan.affine @ shift, scan.has_geometry)


def as_scan(cells: np.ndarray, slices: Slices) -> Scan:
    """Place a (slices, rows, columns) map, which may be coarser than the pixels it covers, in the world."""
    count, _, rows, columns = slices.pixels.shape
    steps = np.array([count, rows, columns]) / cells.shape
    return Scan(cells, slices.affine @ grid_affine(steps, np.zeros(3)))
