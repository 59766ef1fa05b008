"""Batch norm and ReLU as one operation, for training on a CPU.

On a DenseNet's narrow layers PyTorch spends as long on these two as on the convolutions. The kernels here read a
channels-last map as rows of several pixels each, which fills the processor's vectors whatever the number of channels.
"""

from functools import lru_cache
from math import gcd
from typing import Any

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor, nn

PIXELS_A_ROW = 16

helper = njit(cache=True, fastmath={"contract"}, error_model="numpy")
kernel = njit(cache=True, parallel=True, fastmath={"contract"}, error_model="numpy")


@helper
def _widened(value: Any) -> Any:
    """A float32, or the bits of a bfloat16, as a float32."""
    if isinstance(value, np.float32):
        return value
    return np.uint32(np.uint32(value) << np.uint32(16)).view(np.float32)


@helper
def _narrowed(value: Any, like: Any) -> Any:
    """The reverse, rounding to the nearest even."""
    if isinstance(like, np.float32):
        return value
    bits = np.float32(value).view(np.uint32)
    return np.uint16(np.uint32(bits + np.uint32(0x7FFF) + np.uint32(bits >> np.uint32(16) & np.uint32(1))) >> 16)


@kernel
def _moments(maps: np.ndarray, centre: np.ndarray, sums: np.ndarray) -> None:
    for part in prange(len(sums)):
        first, second = sums[part, 0], sums[part, 1]
        for row in range(len(maps) * part // len(sums), len(maps) * (part + 1) // len(sums)):
            for at in range(maps.shape[1]):
                value = _widened(maps[row, at]) - centre[at]
                first[at] += value
                second[at] += value * value


@kernel
def _activate(maps: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(maps)):
        for at in range(maps.shape[1]):
            value = _widened(maps[row, at]) * scale[at] + shift[at]
            out[row, at] = _narrowed(np.float32(0) if value < 0 else value, maps[row, at])


@kernel
def _slope_sums(
    maps: np.ndarray, slopes: np.ndarray, scale: np.ndarray, shift: np.ndarray, mean: np.ndarray, sums: np.ndarray
) -> None:
    for part in prange(len(sums)):
        first, second = sums[part, 0], sums[part, 1]
        for row in range(len(maps) * part // len(sums), len(maps) * (part + 1) // len(sums)):
            for at in range(maps.shape[1]):
                value = _widened(maps[row, at])
                slope = _widened(slopes[row, at]) * np.float32(value * scale[at] + shift[at] > 0)
                first[at] += slope
                second[at] += slope * (value - mean[at])


@kernel
def _pass_back(
    maps: np.ndarray,
    slopes: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    tilt: np.ndarray,
    level: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in prange(len(maps)):
        for at in range(maps.shape[1]):
            value = _widened(maps[row, at])
            slope = _widened(slopes[row, at]) * np.float32(value * scale[at] + shift[at] > 0)
            out[row, at] = _narrowed(slope * scale[at] - value * tilt[at] - level[at], maps[row, at])


class _Rows:
    """The kernels' view of channels-last maps of one shape."""

    def __init__(self, maps: Tensor) -> None:
        self.channels, self.pixels = maps.shape[1], maps.numel() // maps.shape[1]
        self.fold = gcd(self.pixels, PIXELS_A_ROW)

    def of(self, maps: Tensor) -> np.ndarray:
        """(rows, fold x channels), with no copy."""
        flat = maps.detach().permute(0, 2, 3, 1).view(-1, self.fold * self.channels)
        return (flat if maps.dtype == torch.float32 else flat.view(torch.uint16)).numpy()

    def spread(self, *vectors: np.ndarray) -> np.ndarray:
        """Values by channel, each repeated to a row's length."""
        return np.array(vectors, np.float32)[:, None].repeat(self.fold, 1).reshape(len(vectors), -1)

    def summed(self, add: Any, *arguments: np.ndarray) -> np.ndarray:
        """(2, channels): what a kernel adds up, with one part a thread."""
        sums = np.zeros((torch.get_num_threads(), 2, self.fold * self.channels), np.float32)
        add(*arguments, sums)
        return np.asarray(sums.reshape(-1, 2, self.fold, self.channels).sum((0, 2), np.float64))


class _NormReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        rows, out = _Rows(maps), torch.empty_like(maps)
        values = rows.of(maps)
        # Summing about one pixel's values keeps a large mean from swamping the variance.
        centre = maps[0, :, 0, 0].detach().float().numpy()
        offset, square = rows.summed(_moments, values, *rows.spread(centre)) / rows.pixels
        mean, variance = centre + offset, np.maximum(square - offset**2, 0)
        for running, new in ((norm.running_mean, mean), (norm.running_var, variance / (1 - 1 / rows.pixels))):
            running.lerp_(torch.from_numpy(new).float(), norm.momentum)
        norm.num_batches_tracked.add_(1)
        precision = 1 / (variance + norm.eps)
        scale = weight.detach().numpy() * np.sqrt(precision)
        affine = rows.spread(scale, bias.detach().numpy() - mean * scale, mean)
        _activate(values, affine[0], affine[1], rows.of(out))
        ctx.save_for_backward(maps)
        ctx.known = mean, precision, scale, affine
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (maps,), (mean, precision, scale, affine) = ctx.saved_tensors, ctx.known
        rows, out = _Rows(maps), torch.empty_like(maps)
        values, slopes = rows.of(maps), rows.of(gradient.contiguous(memory_format=torch.channels_last))
        total, along = rows.summed(_slope_sums, values, slopes, *affine)
        tilt = scale * precision * along / rows.pixels
        corrections = rows.spread(tilt, scale * total / rows.pixels - tilt * mean)
        _pass_back(values, slopes, affine[0], affine[1], corrections[0], corrections[1], rows.of(out))
        return out, torch.from_numpy(along * np.sqrt(precision)).float(), torch.from_numpy(total).float(), None


@lru_cache(maxsize=1)
def shares_threads(threads: int) -> bool:
    """Set Numba to PyTorch's number of threads. A pool other than OpenMP's would fight PyTorch's for the cores."""
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # Starting Numba's pool resets OpenMP's count.
    torch.set_num_threads(threads)
    return threads == 1 or numba.threading_layer() == "omp"


def norm_relu(norm: nn.BatchNorm2d, maps: Tensor) -> Tensor:
    """`relu(norm(maps))` in training, for channels-last float32 or bfloat16 maps."""
    return _NormReLU.apply(maps, norm.weight, norm.bias, norm)
