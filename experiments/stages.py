"""Train one stage with a Trainer of its own, and remember what finished stages gave."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.environments import SLURMEnvironment

from experiments.callbacks import BestEpoch, EpochSeed, LastCheckpoint, Progress, Watching
from experiments.ranks import Ranks
from experiments.recipe import Recipe
from slicewise.atomic import replacing
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.imaging.cache import cache_key

Curve = list[dict[str, Any]]
Watcher = Callable[[Curve], None]


class Diverged(InputError):
    """Training gave no finite loss."""


def fast_half(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device has instructions for, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


@dataclass(frozen=True)
class Stages:
    """The one factory of Trainers.

    Args:
        recipe: The run's settings.
        ranks: Its processes.
        checkpoints: Where it resumes from. None keeps nothing.
        quiet: Whether to print nothing.
        watcher: Is shown a stage's curve after each epoch.
    """

    recipe: Recipe
    ranks: Ranks
    checkpoints: Path | None = None
    quiet: bool = False
    watcher: Watcher | None = None

    @property
    def half(self) -> torch.dtype | None:
        """The 16-bit type that encoders train in: that of `--trainer.precision`, else what suits the device."""
        chosen = self.recipe.config.trainer.precision
        if chosen is None:
            return fast_half(self.ranks.device)
        return torch.bfloat16 if "bf16" in str(chosen) else torch.float16 if "16" in str(chosen) else None

    def train(
        self,
        stage: str,
        fold: str,
        module: LightningModule,
        data: LightningDataModule,
        patience: int,
        settling: float = 0.0,
        **overrides: Any,
    ) -> Curve:
        """Train or resume a module, leave it with its best epoch's weights, and return its learning curve.

        Args:
            stage: Its name.
            fold: The name of the split.
            module: Fresh.
            data: Fresh.
            patience: Epochs with no better validation loss that end it.
            settling: The share of the epochs that pass before any can be kept.
            overrides: Arguments of the Trainer that this stage sets itself.
        """
        name, best = f"{stage}, fold {fold}", BestEpoch(patience, settling)
        callbacks: list[Callback] = [EpochSeed(self.recipe.seed), best]
        if not self.quiet and self.recipe.config.trainer.enable_progress_bar is not False:
            callbacks.append(Progress(f"Training the {stage}"))
        if self.watcher:
            callbacks.append(Watching(best, stage, self.watcher))
        resume = None
        if self.checkpoints:
            last = self.checkpoints / "last.ckpt"
            callbacks.append(LastCheckpoint(last, name))
            if self.ranks.agreed(self.ranks.first and stored(last).get("stage") == name):
                resume = last
                say(f"Resuming the {stage}")
        try:
            trainer = self._trainer(callbacks, overrides)
            trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
        except MisconfigurationException as error:
            raise InputError(f"The `trainer` settings do not work together: {error}") from error
        state = self.ranks.agreed(best.state)
        if state["weights"] is None:
            cause = (
                "diverged. Lower its learning rate" if state["curve"] else "ran no epoch. Raise --trainer.max_epochs"
            )
            raise Diverged(f"The {stage} {cause}.")
        module.load_state_dict(state["weights"])
        if not self.quiet:
            loss = f", validation loss {state['loss']:.4g}" if state["loss"] < float("inf") else ""
            say(f"Trained the {stage}: kept epoch {state['epoch']} of {len(state['curve'])}{loss}")
        return [{"stage": stage, "fold": fold, **point} for point in state["curve"]]

    def remembered(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What `compute` gives, or gave before the run was interrupted: tensors and plain values."""
        if not self.checkpoints:
            return compute()
        # Fold names are the user's text, so they are kept out of file names.
        path, trainer = self.checkpoints / f"{name.split()[0]}-{cache_key(name)[:12]}.pt", self.recipe.config.trainer
        length = [trainer.max_epochs, trainer.max_steps]
        earlier = self.ranks.agreed(stored(path) if self.ranks.first else {})
        if earlier.get("length") == length:
            return dict(earlier["result"])
        result = compute()
        if self.ranks.first:
            with replacing(path) as scratch:
                torch.save({"length": length, "result": result}, scratch)
        return result

    def _trainer(self, callbacks: list[Callback], overrides: dict[str, Any]) -> Trainer:
        arguments = self.recipe.trainer_arguments()
        own = arguments["callbacks"] or []
        callbacks = [*callbacks, *(own if isinstance(own, list) else [own])]
        suited = {
            "precision": {None: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}[self.half],
            "deterministic": "warn" if self.ranks.device.type == "cuda" else None,
            "default_root_dir": self.checkpoints and self.checkpoints.parent,
            # On requeueing a job itself, Lightning would load one stage's checkpoint into every stage.
            "plugins": [SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else None,
        }
        arguments |= {key: value for key, value in suited.items() if arguments[key] is None}
        if self.ranks.several and arguments["strategy"] in ("auto", "ddp"):
            arguments["strategy"] = "ddp_find_unused_parameters_true"
        elif not self.ranks.several and self.ranks.fabric.world_size > 1:
            # The other processes have ended, and would be waited for in vain.
            arguments |= {"strategy": "auto", "devices": 1, "num_nodes": 1}
        fixed: dict[str, Any] = {
            "callbacks": callbacks,
            "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
            "enable_progress_bar": False,
            "enable_model_summary": bool(arguments["enable_model_summary"]),
            # Each epoch's batches are drawn anew, and are already shared out among the ranks.
            "reload_dataloaders_every_n_epochs": 1,
            "use_distributed_sampler": False,
        }
        return Trainer(**arguments | fixed | overrides)


def stored(path: Path) -> dict[str, Any]:
    """A checkpoint's content. One that is absent or cut short only means that work is done again."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError):
        return {}
