"""Shape features, of the marching-cubes surface around a region.

The mesh is never built. A cube of eight voxels has 256 patterns, so it is enough to count each and look up its share.
"""

from functools import cache

import numpy as np
from skimage.measure import marching_cubes

from slicewise.radiomics.region import Region, kernel


def shape_features(region: Region) -> dict[str, float]:
    """8 features, in millimetres."""
    area, volume = _area_and_volume(region)
    compactness = 36 * np.pi * volume**2 / area**3
    return {
        "compactness_1": volume / (np.pi**0.5 * area**1.5),
        "compactness_2": compactness,
        "maximum_diameter": _diameter(region),
        "spherical_disproportion": compactness ** (-1 / 3),
        "sphericity": compactness ** (1 / 3),
        "surface_area": area,
        "surface_to_volume": area / volume,
        "volume": volume,
    }


@cache
def _triangles() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each triangle in the table: its pattern, its (3,) normal, as long as its area, and its height in the cube."""
    patterns, triangles = [], []
    for pattern in range(1, 255):
        cube = (pattern >> np.arange(8) & 1).reshape(2, 2, 2)
        vertices, faces, _, _ = marching_cubes(1.0 - cube, 0.5, method="lorensen")
        patterns += [pattern] * len(faces)
        triangles.append(vertices[faces])
    first, second, third = np.concatenate(triangles, dtype=np.float64).transpose(1, 0, 2)
    return np.array(patterns), np.cross(second - first, third - first) / 2, (first + second + third)[:, 0] / 3


def _area_and_volume(region: Region) -> tuple[float, float]:
    cubes = region.inside.view(np.uint8).ravel()
    for stride, shift in zip(region.inside.strides[::-1], (2, 4, 16), strict=True):
        cubes = cubes[:-stride] + shift * cubes[stride:]
    # Adding one wraps 255 to 0, so this leaves out both the empty cubes and the full ones.
    crossed = np.flatnonzero(cubes + 1 > 1)
    found = cubes[crossed]
    counts = np.bincount(found, minlength=256)
    floors = np.bincount(found, crossed // region.inside.strides[0], minlength=256)

    patterns, normals, heights = _triangles()
    voxel = region.spacing.prod()
    area = counts[patterns] @ np.linalg.norm(normals * voxel / region.spacing, axis=1)
    # The divergence theorem: each triangle adds or takes away the prism below it.
    volume = (floors[patterns] + counts[patterns] * heights) @ normals[:, 0] * voxel
    return float(area), float(abs(volume))


def _diameter(region: Region) -> float:
    """The longest distance between two vertices. Each lies half a step from a voxel, along one axis."""
    corners = _corners(region)
    points = np.transpose(np.unravel_index(corners, region.inside.shape)) * region.spacing
    centre = np.subtract(region.inside.shape, 1) * region.spacing / 2
    reaches = np.linalg.norm(points - centre, axis=1) + region.spacing.max() / 2
    order = np.argsort(-reaches)
    return float(_longest(points[order], reaches[order], *region.spacing))


def _corners(region: Region) -> np.ndarray:
    """The positions of the voxels that are not midway between two others, as no vertex of the convex hull is."""
    inside = region.inside.ravel()
    corners = (region.rows - (0, 1)).ravel()
    for step in region.steps:
        corners = corners[~(inside[corners - step] & inside[corners + step])]
    return corners


@kernel
def _longest(points: np.ndarray, reaches: np.ndarray, depth: float, height: float, width: float) -> float:
    """Search all pairs, outermost first, until the rest are too near the centre to be further apart."""
    longest = 0.0
    for one in range(len(points)):
        for other in range(one, len(points)):
            if (reaches[one] + reaches[other]) ** 2 < longest:
                break
            z = abs(points[one, 0] - points[other, 0])
            y = abs(points[one, 1] - points[other, 1])
            x = abs(points[one, 2] - points[other, 2])
            outward = max(depth * (2 * z + depth), height * (2 * y + height), width * (2 * x + width))
            longest = max(longest, z * z + y * y + x * x + outward)
    return longest**0.5
