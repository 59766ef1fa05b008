"""Fit a recipe's module on one split. Each stage gets a fresh module, callbacks and Trainer."""

import signal
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, fields, replace
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Trainer

from slicewise.console import SECONDS_BETWEEN_LOG_LINES, console, say
from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.features import HALF
from slicewise.errors import InputError
from slicewise.imaging import cache
from slicewise.inference.features import weights_digest
from slicewise.lightning_modules import Autoencoder, SequenceClassifier
from slicewise.lightning_modules.base import CohortModule, Curve, NetworkModule
from slicewise.lightning_modules.classifier import CohortClassifier, FoldResult
from slicewise.lightning_modules.shared_encoder import SharedEncoder
from slicewise.networks.precision import fast_half
from slicewise.training.callbacks import ResumeCheckpoint, store, stored
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe

# What is trained before the head, so that a sweep's trials share it: an autoencoder, and a SharedEncoder's contents.
FirstStages = tuple[Autoencoder | None, dict[str, Any]]
PRECISIONS = {half: name for name, half in HALF.items()}
# A run that resumes on other hardware keeps its own autoencoder, so only the cache's key covers these.
HARDWARE = {"accelerator", "devices", "num_nodes", "strategy", "precision", "plugins", "callbacks"}
# The settings of the data that change what a shared encoder sees of its cases.
AUGMENTING = {each.name for each in fields(CohortDataModule) if not each.compare} - {
    "copies",
    "batch_size",
    "num_workers",
}
# Every other setting of the Trainer may change what an autoencoder learns.
HARMLESS = {
    "max_epochs", "logger", "log_every_n_steps", "enable_checkpointing", "enable_progress_bar", "enable_model_summary",
    "enable_autolog_hparams", "profiler", "default_root_dir", "model_registry", "limit_test_batches",
    "limit_predict_batches",
}  # fmt: skip


@dataclass(frozen=True)
class Fitter:
    """The one factory of Trainers.

    Args:
        recipe: The run's settings.
        data: One split, which has no test cases.
        ranks: The run's processes.
        checkpoints: Where it resumes from. None keeps and prints nothing.
        on_curve: Is shown a stage's curve after each epoch.
    """

    recipe: Recipe
    data: CohortDataModule
    ranks: Ranks
    checkpoints: Path | None = None
    on_curve: Callable[[Curve], None] | None = None

    def classifier(self, stages: FirstStages | None = None) -> FoldResult:
        """What the recipe's classifier learns, after its first stages, if it is not given them trained."""
        module = replace(self.recipe.module)
        if isinstance(module, SequenceClassifier):
            module.autoencoder, module.shared_encoder = stages or self.first_stages()
            module.fit_stage = lambda second, data: self.fit(second, data, "second-look.ckpt")
        self.fit(module, self.data, "last.ckpt")
        assert isinstance(module, CohortClassifier) and module.result
        return module.result

    def first_stages(self) -> FirstStages:
        """The recipe's autoencoder and then, with `model.finetune_epochs`, its encoder fine-tuned."""
        autoencoder, config = self.autoencoder(), self.recipe.config
        if not (autoencoder and (epochs := getattr(self.recipe.module, "finetune_epochs", 0))):
            return autoencoder, {}
        start = weights_digest(autoencoder.contents()["autoencoder"])
        module, data = SharedEncoder.of(autoencoder, self.data, epochs)
        # The user's callbacks may watch a validation loss, and this stage has none.
        recipe = copy(self.recipe)
        recipe.trainer = recipe.trainer | {"callbacks": None}
        inputs = [data.cohort.digest([data.split.train]), data.cohort.task.classes, dict(module.hparams)]
        changes = {name: str(value) for name, value in config.data.items() if name.split(".")[0] in AUGMENTING}
        changes["object"] = config.objects.get("data.transform")
        replace(self, recipe=recipe, data=data)._fit_once(module, [inputs, changes, autoencoder.dropout], start)
        return autoencoder, module.contents()

    def autoencoder(self) -> Autoencoder | None:
        """The recipe's: named, or else trained on the training patients."""
        alone, data, settings = self.recipe.method == "autoencoder", self.data, self.recipe.config.trainer
        template: Any = self.recipe.module if alone else getattr(self.recipe.module, "autoencoder", None)
        if template is None or (template.weights and not alone):
            return template
        module = replace(template, epochs=settings.max_epochs if alone else template.epochs)
        inputs = [
            [[data.cohort.key(case) for case in part] for part in (data.split.train, data.split.val)],
            [[str(getattr(module, each.name)) for each in fields(module)], data.augment, data.seed],
        ]
        self._fit_once(module, inputs, template.weights and weights_digest(module.contents()["autoencoder"]))
        return module

    def _fit_once(self, module: Autoencoder | SharedEncoder, inputs: list[Any], start: str | None) -> None:
        """Fit a first stage, unless this run or the cache has it for those inputs and that digest of first weights."""
        settings, stage = self.recipe.config.trainer, module.stage_name
        key = cache.cache_key(
            *inputs,
            {name: str(value) for name, value in settings.items() if name.split(".")[0] not in HARMLESS | HARDWARE},
            start,
        )
        hardware = [str(settings[name]) for name in sorted(HARDWARE)], self._precision(), self.ranks.device.type
        given = {name: each for name, each in self.recipe.config.objects.items() if name.startswith("trainer.")}
        name = f"{cache.cache_key(key, hardware, given)}.pt"
        own = self.checkpoints and self.checkpoints / f"{stage}-{key[:12]}.pt"
        found = stored(own) if own else {}
        with suppress(OSError):
            if not found and (found := stored(cache.entry_path("autoencoders", name))) and self.checkpoints:
                say(f"Reusing the {stage} of an earlier run on the same training cases")
        if found := self.ranks.broadcast(found):
            module.restore(found).curve = found["curve"]
        else:
            self.fit(module, self.data, "last.ckpt", max_epochs=module.epochs)
            found = module.contents() | {"curve": module.curve}
            if self.ranks.is_global_zero:
                cache.store("autoencoders", name, lambda file: torch.save(found, file))
        if own and self.ranks.is_global_zero:
            store(own, found)

    def fit(self, module: CohortModule, data: CohortDataModule, file: str, **overrides: Any) -> None:
        """Fit or resume a module, with its checkpoint in that file."""
        network, said = module if isinstance(module, NetworkModule) else None, monotonic()
        path, bar = self.checkpoints / file if network and self.checkpoints else None, console.is_terminal
        kept = None if self.recipe.trainer["enable_checkpointing"] is False else path
        stage = f"{network and network.stage_name}, fold {data.split.fold}"

        def after_epoch() -> None:
            nonlocal said
            if network and self.on_curve:
                self.on_curve(network.curve)
            if network and path and not bar and monotonic() - said > SECONDS_BETWEEN_LOG_LINES:
                say(f"Training the {network.stage_name}: epoch {len(network.curve)}")
                said = monotonic()

        resume = self.ranks.broadcast(path and self.ranks.is_global_zero and stored(path).get("belongs_to") == stage)
        if network and resume:
            say(f"Resuming the {network.stage_name}")
        on_sigint = signal.getsignal(signal.SIGINT)
        try:
            trainer = self._trainer(ResumeCheckpoint(kept, stage, after_epoch), bool(path and bar), overrides)
            trainer.fit(module, datamodule=data, ckpt_path=path if resume else None, weights_only=True)
        except MisconfigurationException as error:
            raise InputError(f"The `trainer` settings do not work together: {error}") from error
        except SystemExit as error:
            # Lightning turns Ctrl-C into an exit, and ignores it from then on. On SIGTERM it exits with 0.
            if isinstance(error.__context__, KeyboardInterrupt):
                signal.signal(signal.SIGINT, on_sigint)
                raise KeyboardInterrupt from None
            raise SystemExit(error.code or 128 + signal.SIGTERM) from None
        if network and path:
            loss = f", validation loss {network.best['loss']:.4g}" if network.best["loss"] < float("inf") else ""
            say(f"Trained the {network.stage_name}: kept epoch {network.best['epoch']} of {len(network.curve)}{loss}")

    def _precision(self) -> Any:
        return self.recipe.trainer["precision"] or PRECISIONS[fast_half(self.ranks.device)]

    def _trainer(self, callback: ResumeCheckpoint, bar: bool, overrides: dict[str, Any]) -> Trainer:
        # Used callbacks and loggers would carry one stage's state into the next.
        given = {name: value for name, value in deepcopy(self.recipe.trainer).items() if value is not None}
        given.pop("enable_checkpointing", None)
        own = given.pop("callbacks", [])
        defaults: dict[str, Any] = {
            "precision": self._precision(),
            "deterministic": "warn" if self.ranks.device.type == "cuda" else None,
            "default_root_dir": self.checkpoints and self.checkpoints.parent,
            "plugins": self.ranks.plugins(),
            "enable_progress_bar": bar and not console.quiet,
            "enable_checkpointing": True,
            "enable_model_summary": False,
            "callbacks": [callback, *(own if isinstance(own, list) else [own])],
        }
        return Trainer(**defaults | given | overrides)
