"""3 x 3 convolutions in float32 that do a small part of the usual work, for inference on a CPU.

Maps are cut into tiles of 4 x 4. A tile that the head cannot have reached is the same as in a blank slice, and is not
computed. The others take 36 multiplications for each pair of channels in place of 144, by Winograd's F(4 x 4, 3 x 3).
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TILE, PATCH = 4, 6
# Of the usual choices, these points lose the least to rounding. The sixth is infinity.
POINTS = (0, 1, -1, 0.5, -2)


def _evaluation(terms: int) -> np.ndarray:
    """(6, terms): from a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


FROM_KERNEL, FROM_PATCH, TO_TILE = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (_evaluation(3), np.linalg.inv(_evaluation(PATCH)).T, _evaluation(TILE).T)
)


class Maps(NamedTuple):
    """Feature maps as references to rows, so that slices can share their background.

    Args:
        rows: (n, channels). The first is zeros, for padding.
        places: (slices, H, W), each pixel's row.
        reached: (slices, H, W), where a map may differ from the blank slice's.
    """

    rows: np.ndarray
    places: np.ndarray
    reached: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, reached: np.ndarray) -> "Maps":
        """From (slices, H, W, channels)."""
        rows = np.pad(pixels.reshape(reached.size, -1), ((1, 0), (0, 0)))
        return cls(rows, np.arange(1, len(rows), dtype=np.int32).reshape(reached.shape), reached)


class TiledConvolution:
    """A padded 3 x 3 convolution, a ReLU and perhaps a 2 x 2 max-pool.

    Args:
        weight: (outputs, inputs, 3, 3).
        bias: (outputs,).
        pooled: Whether the pool follows.
        blank: What a blank slice gives the layer, reached everywhere. `self.blank` is what the layer makes of it.
    """

    def __init__(self, weight: np.ndarray, bias: np.ndarray, pooled: bool, blank: Maps) -> None:
        outputs, inputs = weight.shape[:2]
        self.kernels = (FROM_KERNEL @ weight.transpose(2, 3, 1, 0).reshape(9, -1)).reshape(-1, inputs, outputs)
        self.bias, self.shrink = bias, 2 if pooled else 1
        self.blank = Maps(np.zeros((1, outputs), np.float32), np.zeros((1, 1, 1), np.int32), blank.reached)
        self.blank = self(blank)

    def __call__(self, maps: Maps) -> Maps:
        count, height, width = maps.places.shape
        margins = ((0, 0), (1, 1 + -height % TILE), (1, 1 + -width % TILE))
        reached = np.pad(maps.reached, margins)
        reached = reached[:, :-2] | reached[:, 1:-1] | reached[:, 2:]
        reached = reached[..., :-2] | reached[..., 1:-1] | reached[..., 2:]
        wanted = _any_in_squares(reached, TILE)  # (slices, tiles down, tiles across)
        windows = sliding_window_view(np.pad(maps.places, margins), (PATCH, PATCH), (1, 2))
        patches = windows[:, ::TILE, ::TILE][wanted].reshape(-1, PATCH**2)

        side, known, outputs = TILE // self.shrink, len(self.blank.rows), len(self.bias)
        rows = np.empty((known + len(patches) * side**2, outputs), np.float32)
        rows[:known] = self.blank.rows
        tiles = rows[known:].reshape(-1, side, side, outputs)
        # Enough tiles at once to pay for fetching the kernels, and few enough for the processor's cache.
        step = max(maps.rows.shape[1], 64)
        for start in range(0, len(patches), step):
            self._convolve(maps.rows.take(patches[start : start + step].T, axis=0), tiles[start : start + step])

        places = np.zeros((count, wanted.shape[1], side, wanted.shape[2], side), np.int32)
        places.transpose(0, 1, 3, 2, 4)[wanted] = np.arange(known, len(rows)).reshape(-1, side, side)
        inside = np.s_[:, : height // self.shrink, : width // self.shrink]
        places = places.reshape(count, wanted.shape[1] * side, -1)[inside]
        return Maps(rows, np.where(places, places, self.blank.places), _any_in_squares(reached, self.shrink)[inside])

    def _convolve(self, patches: np.ndarray, tiles: np.ndarray) -> None:
        """From (36, n, inputs) into (n, side, side, outputs)."""
        products = (FROM_PATCH @ patches.reshape(PATCH**2, -1)).reshape(patches.shape) @ self.kernels
        sums = (TO_TILE @ products.reshape(PATCH**2, -1)).reshape(TILE, TILE, len(tiles), -1)
        if self.shrink == 2:
            sums = np.maximum(sums[::2], sums[1::2])
            sums = np.maximum(sums[:, ::2], sums[:, 1::2])
        sums += self.bias
        np.maximum(sums, 0, out=tiles.transpose(1, 2, 0, 3))


def _any_in_squares(marks: np.ndarray, side: int) -> np.ndarray:
    """(slices, H, W) to (slices, H / side, W / side)."""
    marks = np.logical_or.reduce([marks[:, offset::side] for offset in range(side)])
    return np.asarray(np.logical_or.reduce([marks[..., offset::side] for offset in range(side)]))
