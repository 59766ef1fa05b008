"""Where in a slice the cells of an encoder's maps lie.

A padded, strided convolution centres each cell on the first of the pixels that it merges, not on their middle. After
five of them, a map that is simply stretched over the slice is 15 pixels off.
"""

from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

Size = tuple[int, int]


class Lattice(NamedTuple):
    """Along one axis, the pixel at the centre of the first cell, and the pixels from one cell to the next."""

    first: float
    step: float


def lattices(encoder: nn.Module, blank: Tensor) -> dict[Size, tuple[Lattice, Lattice]]:
    """The lattice of rows and of columns, for each size of map that an encoder makes from a (1, C, H, W) slice."""
    found = {(blank.shape[2], blank.shape[3]): (Lattice(0, 1), Lattice(0, 1))}

    def follow(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        before, after = (inputs[0].shape[2], inputs[0].shape[3]), (output.shape[2], output.shape[3])
        if before in found:
            kernel, stride, padding = (_pair(getattr(layer, name)) for name in ("kernel_size", "stride", "padding"))
            rows, columns = map(_after, found[before], before, after, kernel, stride, padding)
            found.setdefault(after, (rows, columns))

    with ExitStack() as hooks, torch.no_grad():
        for layer in encoder.modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d) and max(_pair(layer.stride)) > 1:
                hooks.enter_context(layer.register_forward_hook(follow))
        encoder(blank)
    return found


def _after(lattice: Lattice, before: int, after: int, kernel: int, stride: int, padding: int) -> Lattice:
    # A layer that pads in TensorFlow's way declares no padding, but its output's size gives that away.
    padding = max(padding, ((after - 1) * stride + kernel - before) // 2)
    return Lattice(lattice.first + lattice.step * ((kernel - 1) / 2 - padding), lattice.step * stride)


def on_pixels(cells: Tensor, size: Size, known: dict[Size, tuple[Lattice, Lattice]]) -> Tensor:
    """Interpolate a (slices, h, w) map to the slices' own (slices, H, W), given the encoder's `lattices`."""
    grid = (cells.shape[1], cells.shape[2])
    # Networks that merge patches by reshaping, such as Swin, tile the slice evenly.
    even = (Lattice((side / count - 1) / 2, side / count) for side, count in zip(size, grid, strict=True))
    rows, columns = map(_interpolation, known.get(grid, even), grid, size)
    return rows @ cells @ columns.T


def _interpolation(lattice: Lattice, cells: int, pixels: int) -> Tensor:
    """(pixels, cells): linear, and level beyond the outermost cells."""
    places = ((torch.arange(pixels) - lattice.first) / lattice.step).clamp(0, cells - 1)
    return (1 - (places[:, None] - torch.arange(cells)).abs()).clamp(min=0)
