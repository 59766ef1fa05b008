"""The voxel grid of a phantom, and the shapes and random fields that are drawn on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Grid:
    """An RAS grid centred on the origin. All lengths are in millimetres."""

    shape: tuple[int, int, int]
    spacing: tuple[float, float, float]

    @property
    def affine(self) -> np.ndarray:
        """(4, 4), from a voxel's index to millimetres."""
        affine = np.diag([*self.spacing, 1.0])
        affine[:3, 3] = -(np.array(self.shape) - 1) / 2 * self.spacing
        return affine

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The voxels' x, y and z, as three arrays that broadcast to the grid."""
        lines = (np.arange(length) * step - (length - 1) / 2 * step for length, step in self._sides)
        return np.ix_(*(line.astype(np.float32) for line in lines))

    @property
    def _sides(self) -> list[tuple[int, float]]:
        return list(zip(self.shape, self.spacing, strict=True))

    def field(self, rng: np.random.Generator, grain: float) -> np.ndarray:
        """Smooth noise of unit variance, with bumps about `grain` across."""
        weights = []
        for length, step in self._sides:
            knots = np.arange(-grain, length * step + grain, grain)
            weight = np.exp(-(((np.arange(length)[:, None] * step - knots) / grain) ** 2))
            weights.append((weight / np.linalg.norm(weight, axis=1, keepdims=True)).astype(np.float32))
        noise = rng.standard_normal([weight.shape[1] for weight in weights], dtype=np.float32)
        for weight in weights:
            noise = np.tensordot(noise, weight, axes=(0, 1))
        return noise

    def share(self, depth: np.ndarray) -> np.ndarray:
        """How much of each voxel lies inside a surface, from its depth below it: the partial volume effect."""
        return np.clip(depth / min(self.spacing) + 0.5, 0, 1)


def ellipsoid(axes: tuple[np.ndarray, ...], centre: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """Roughly the depth below an ellipsoid's surface, negative outside it."""
    middles, lengths = np.asarray(centre, np.float32), np.asarray(radii, np.float32)
    x, y, z = (((axis - middle) / length) ** 2 for axis, middle, length in zip(axes, middles, lengths, strict=True))
    return (1 - np.sqrt(x + y + z)) * lengths.prod() ** (1 / 3)
