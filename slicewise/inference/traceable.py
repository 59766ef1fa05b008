"""Stand-ins for the operations that the ONNX tracer lacks, or writes for the traced number of slices only."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d
from torch.overrides import TorchFunctionMode


def _unflatten(tensor: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim %= tensor.dim()
    return tensor.reshape(*tensor.shape[:dim], *sizes, *tensor.shape[dim + 1 :])


def _adaptive_average(maps: Tensor, output_size: int | Sequence[int]) -> Tensor:
    """ONNX pools only windows of one size. Summing before dividing keeps a count of pixels exact."""
    counts = (output_size, output_size) if isinstance(output_size, int) else output_size
    rows, columns = (_windows(int(length), int(count)) for length, count in zip(maps.shape[-2:], counts, strict=True))
    return rows @ maps @ columns.T / rows.sum(1, keepdim=True) / columns.sum(1)


def _windows(length: int, count: int) -> Tensor:
    """(count, length): each row marks one window."""
    spans = [range(cell * length // count, -(-(cell + 1) * length // count)) for cell in range(count)]
    return torch.tensor([[float(at in span) for at in range(length)] for span in spans])


STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    Tensor.unflatten: _unflatten,
    adaptive_avg_pool2d: _adaptive_average,
}


class Traceable(TorchFunctionMode):
    """Inside it, the stand-ins run in place of the originals."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return STAND_INS.get(func, func)(*args, **(kwargs or {}))
