"""Recognise an image again after it was re-saved, flipped, turned, rescaled, resized or padded.

A fingerprint says how strong a few hundred spatial frequencies are in the head's texture, relative to each other.
Their signs, which say where anything lies, are dropped, and those of different axes are pooled. That is what makes it
blind to flips and turns, and it leaves nothing to rebuild a picture from, so model files may carry it.
"""

from functools import cache
from itertools import combinations_with_replacement, permutations

import numpy as np

from slicewise.imaging.foreground import AIR_LEVEL, intensity_range
from slicewise.imaging.scan import Scan

LENGTH = 256
# Two fingerprints that correlate at least this well are of one image.
SAME_IMAGE = 0.75
# By the number of axes: the cells across the head, and the lowest frequency used, in half waves across it.
CELLS = {2: 64, 3: 32}
LOWEST = {2: 10, 3: 9}
# How far edges are turned down. At 0.5 they would count just as much as faint texture.
DAMPING = {2: 0.75, 3: 1.0}
# The grid reaches this many standard deviations of the head's mass from its centre.
REACH = 2.0
# Texture fainter than this share of the tissue's brightness is rounding.
FAINTEST = 0.002
BLOCK = 2048


def fingerprint(scan: Scan) -> np.ndarray:
    """(LENGTH,) int8."""
    texture = _texture(_on_grid(scan.voxels.squeeze()))
    cells = np.arange(len(texture))
    cosines = np.cos(np.pi * np.outer(cells, cells + 0.5) / len(texture))
    power = _along_each_axis(texture, [cosines] * texture.ndim) ** 2
    frequencies, trend = _frequencies(texture.ndim)
    pooled = sum(power[tuple(frequencies[:, order].T)] for order in permutations(range(texture.ndim)))
    # The fourth root keeps a few strong frequencies from deciding a match.
    strengths = np.asarray(pooled) ** 0.25
    strengths -= trend @ (trend.T @ strengths)
    return np.asarray(np.rint(127 * strengths / max(np.abs(strengths).max(), 1e-9)), np.int8)


def matches(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(pairs, 2), sorted: each row of `a` (n, LENGTH) with each row of `b` (m, LENGTH) that is of the same image."""
    first, second = _unit(a), _unit(b)
    found = [np.empty((0, 2), int)]
    for row in range(0, len(first), BLOCK):
        for column in range(0, len(second), BLOCK):
            alike = first[row : row + BLOCK] @ second[column : column + BLOCK].T >= SAME_IMAGE
            found.append(np.column_stack(np.divmod(np.flatnonzero(alike), alike.shape[1])) + np.array([row, column]))
    return np.unique(np.concatenate(found), axis=0)


def _unit(fingerprints: np.ndarray) -> np.ndarray:
    rows = np.asarray(fingerprints, np.float32).reshape(-1, LENGTH)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9))


def _on_grid(voxels: np.ndarray) -> np.ndarray:
    """Brightness from 0 to 1 on a grid that the head's own centre and spread fix, whatever the field of view."""
    low, high = intensity_range(np.atleast_3d(voxels))
    # The order of the axes does not count, so they are taken as they lie in memory.
    values = voxels.transpose(np.argsort([-abs(stride) for stride in voxels.strides])).astype(np.float32, order="C")
    values -= low + AIR_LEVEL / 2 * (high - low)
    values /= high - low or 1
    np.clip(values, 0, 1, out=values)
    cells = CELLS[values.ndim]
    weights = []
    for axis, length in enumerate(values.shape):
        mass = np.einsum(f"{'xyz'[: values.ndim]}->{'xyz'[axis]}", values).astype(float) + 1e-9
        places = np.arange(length)
        centre = np.average(places, weights=mass)
        spread = np.sqrt(np.average((places - centre) ** 2, weights=mass) + 1 / 12)
        step = 2 * REACH * spread / cells
        centres = centre + step * (np.arange(cells) - (cells - 1) / 2)
        weights.append(_bells(centres, length, max(0.6 * step, 0.5)))
    return _along_each_axis(values, weights)


def _texture(head: np.ndarray) -> np.ndarray:
    """The fine detail, with strong edges turned down: all heads have the same outline, but each its own folds."""
    detail = head - _blurred(head)
    energy = _blurred(detail**2)
    quiet = max(float(np.quantile(energy[head >= min(AIR_LEVEL, head.max())], 0.2)), FAINTEST**2)
    return np.asarray(detail * np.clip(head / AIR_LEVEL, 0, 1) / (energy + quiet) ** DAMPING[head.ndim])


def _bells(centres: np.ndarray, length: int, width: float) -> np.ndarray:
    """(centres, length) Gaussian weights. Beyond the edges lies nothing."""
    distances = (np.arange(length) - centres[:, None]) / width
    # Cutting the tails off keeps denormal numbers, which are slow, out of the products.
    return np.where(np.abs(distances) < 5, np.exp(-(distances**2) / 2), 0) / (width * np.sqrt(2 * np.pi))


def _blurred(grid: np.ndarray) -> np.ndarray:
    return _along_each_axis(grid, [_bells(np.arange(len(grid)), len(grid), 0.8)] * grid.ndim)


def _along_each_axis(values: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    for matrix in matrices:
        values = np.tensordot(values, matrix.astype(np.float32), axes=(0, 1))
    return values


@cache
def _frequencies(axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The (LENGTH, axes) frequencies used, and an orthonormal basis of what all heads have in common among them."""
    every = np.array(list(combinations_with_replacement(range(1, CELLS[axes]), axes)))
    radii = np.linalg.norm(every, axis=1)
    order = np.argsort((every**2).sum(axis=1), kind="stable")
    chosen = order[radii[order] >= LOWEST[axes]][:LENGTH]
    frequencies, radius = every[chosen], radii[chosen] / radii[chosen].max()
    # Heads are nearly symmetric, which favours even frequencies, and all textures fade alike with frequency.
    odd = (frequencies % 2).sum(axis=1)
    terms = [(odd == count) * radius**power for count in range(axes + 1) for power in range(3)]
    return frequencies, np.linalg.qr(np.column_stack([*terms, frequencies[:, 0] / radii[chosen]]))[0]
