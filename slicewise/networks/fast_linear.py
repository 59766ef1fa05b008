"""Linear layers through oneDNN, for inference on a CPU.

PyTorch sends float32 matrix products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN does the same
float32 arithmetic with the widest instructions on any make.
"""

import torch
from torch import Tensor, nn


class FastLinear(nn.Linear):
    """An `nn.Linear` with the same weights and results."""

    def forward(self, input: Tensor) -> Tensor:
        plain = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
        if plain or torch.jit.is_tracing() or not input.is_cpu or input.dtype != torch.float32:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def use_fast_linear(network: nn.Module) -> None:
    """Swap the network's linear layers in place, where the processor gains by it."""
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512":
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = FastLinear
