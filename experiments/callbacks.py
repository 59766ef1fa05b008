"""What watches every stage: the best epoch, the checkpoint for resuming, the seed and the progress bar."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from slicewise.console import track

SECONDS_BETWEEN_CHECKPOINTS = 3


class BestEpoch(Callback):
    """Keeps the learning curve and the best epoch's weights, and stops early.

    All of it travels inside the one checkpoint, so a kill cannot leave the best weights and the last ones at odds.
    With no validation loss, the last epoch counts as the best.

    Args:
        patience: Epochs with no better validation loss that end training.
        settling: The share of the epochs that pass before any can be the best.
    """

    def __init__(self, patience: int, settling: float) -> None:
        self.patience, self.settling, self.validated = patience, settling, math.nan
        self.state: dict[str, Any] = {"curve": [], "weights": None, "loss": math.inf, "epoch": 0}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop = self._is_over()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.validated = float(trainer.callback_metrics["val_loss"])

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        train, val = trainer.strategy.broadcast((float(trainer.callback_metrics["train_loss"]), self.validated))
        self.validated = math.nan
        epoch = trainer.current_epoch + 1
        self.state["curve"].append({"epoch": epoch, "train_loss": train, "val_loss": val})
        val = val if epoch > self.settling * (trainer.max_epochs or 0) else math.nan
        if math.isfinite(train) and (val <= self.state["loss"] or self.state["loss"] == math.inf):
            weights = {name: tensor.detach().cpu().clone() for name, tensor in pl_module.state_dict().items()}
            self.state.update(weights=weights, loss=val if math.isfinite(val) else math.inf, epoch=epoch)
        trainer.should_stop |= self._is_over()

    def _is_over(self) -> bool:
        curve = self.state["curve"]
        diverged = bool(curve) and not math.isfinite(curve[-1]["train_loss"])
        return diverged or len(curve) - self.state["epoch"] >= self.patience

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = state_dict


class Watching(Callback):
    """Hands the learning curve so far to a function after each epoch. It goes after `BestEpoch`."""

    def __init__(self, best: BestEpoch, stage: str, watcher: Callable[[list[dict[str, Any]]], None]) -> None:
        self.best, self.stage, self.watcher = best, stage, watcher

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.watcher([{"stage": self.stage, **point} for point in self.best.state["curve"]])


class LastCheckpoint(Checkpoint):
    """Replaces `last.ckpt` in one step after an epoch, and notes in it which stage it belongs to."""

    def __init__(self, path: Path, stage: str) -> None:
        self.path, self.stage, self.saved = path, stage, -math.inf

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["stage"] = self.stage

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.strategy.broadcast(last or monotonic() - self.saved > SECONDS_BETWEEN_CHECKPOINTS):
            scratch = self.path.with_name(f".{self.path.name}")
            trainer.save_checkpoint(scratch)
            if trainer.is_global_zero:
                scratch.replace(self.path)
            self.saved = monotonic()


class EpochSeed(Callback):
    """Seeds dropout afresh each epoch, so that a resumed run goes exactly as an unbroken one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        entropy = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


class Progress(Callback):
    """One bar over all of a stage's steps."""

    def __init__(self, description: str) -> None:
        self.description = description
        self.steps: Iterator[int] = iter(())

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        left = (trainer.estimated_stepping_batches - trainer.global_step) * trainer.accumulate_grad_batches
        self.steps = track(count(), self.description, int(left) if 0 < left < math.inf else 0)
        next(self.steps)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        next(self.steps)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        # Dropping the generator takes its bar down.
        self.steps = iter(())

    on_exception = on_train_end
