"""Linear layers through oneDNN, on a CPU.

PyTorch sends float32 matrix products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN does the same
float32 arithmetic with the widest instructions on any make.
"""

import torch
from torch import Tensor, nn


class FastLinear(nn.Linear):
    """An `nn.Linear` with the same weights and results."""

    def forward(self, input: Tensor) -> Tensor:
        if not _suits(input):
            return super().forward(input)
        if not torch.is_grad_enabled():
            return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        # That has no gradient, and a 1x1 convolution has. Dilating one changes nothing, but sends it to oneDNN.
        row = input.reshape(1, 1, -1, self.in_features).permute(0, 3, 1, 2)
        out = nn.functional.conv2d(row, self.weight[..., None, None], self.bias, dilation=2)
        return out.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


def gelu_of(layer: nn.Module, input: Tensor) -> Tensor:
    """`gelu(layer(input))`, which a `FastLinear` does in one pass outside training."""
    if isinstance(layer, FastLinear) and _suits(input) and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(input, layer.weight, layer.bias, "gelu", [], "none")
    return nn.functional.gelu(layer(input))


def _suits(input: Tensor) -> bool:
    plain = torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not plain and input.is_cpu and input.dtype == torch.float32


def use_fast_linear(network: nn.Module) -> None:
    """Swap the network's linear layers in place, where the processor gains by it."""
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = FastLinear
