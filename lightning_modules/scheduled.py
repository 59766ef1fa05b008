"""The optimiser and schedule that every network here trains with."""

import math
from functools import cached_property
from typing import Any

import torch
from pytorch_lightning import LightningModule

WARM_UP = 0.15
# PyTorch's default, for batch norm's running statistics.
MOMENTUM = 0.1


class ScheduledModule(LightningModule):
    """Adam, with a rate that warms up and then follows a cosine down.

    The rate depends only on the share of training that is done, so there is no scheduler to restore on resuming.
    """

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay

    def learning_rates(self) -> dict[torch.nn.Module, float]:
        """The peak rate of each part that learns."""
        raise NotImplementedError

    @property
    def progress(self) -> float:
        """The share of training that is done. Training with no set end stays at the peak of the schedule."""
        steps = self.trainer.estimated_stepping_batches
        return min(1, (self.global_step + 0.5) / steps) if 0 < steps < math.inf else WARM_UP

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups = [
            {"params": [weight for weight in part.parameters() if weight.requires_grad], "lr": rate, "peak": rate}
            for part, rate in self.learning_rates().items()
        ]
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = self.device.type in ("cpu", "cuda") and not self.trainer.gradient_clip_val
        return torch.optim.Adam(groups, weight_decay=self.weight_decay, fused=fused)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        progress = self.progress
        falling = (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak"] * (progress / WARM_UP if progress < WARM_UP else falling)
        # Batch statistics start as a plain mean. Their initial variance of 1 would flatten a short run's outputs.
        for layer in self._batch_norms:
            layer.momentum = max(MOMENTUM, 1 / (self.global_step + 1))

    @cached_property
    def _batch_norms(self) -> list[torch.nn.BatchNorm1d | torch.nn.BatchNorm2d]:
        return [layer for layer in self.modules() if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d)]
