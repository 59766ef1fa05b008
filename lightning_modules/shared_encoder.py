"""Between Zhou et al.'s two stages: fine-tune the autoencoder's encoder once, for many heads to share."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.datasets import Batch, CaseBatches
from slicewise.errors import InputError
from slicewise.inference.network_scorer import weights_of
from slicewise.lightning_modules.autoencoder import Autoencoder
from slicewise.lightning_modules.base import NetworkModule
from slicewise.networks.heads.patches import scored_classes, top_mean, with_negative

# The share of a scan's slices that is taken to show its class.
AUXILIARY_SHARE = 0.15


@dataclass(eq=False, repr=False, kw_only=True)
class SharedEncoder(NetworkModule):
    """A copy of an autoencoder's encoder learns codes in which a scan's most telling slices show its class.

    It sees no validation case and keeps its last epoch, so those cases can still rank the heads that read its codes.
    """

    autoencoder: Autoencoder
    classes: int
    epochs: int
    seed: int
    learning_rate: float = 2e-3
    weight_decay: float = 1e-4
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stage_name, self.patience = "encoder", self.epochs
        torch.manual_seed(self.seed)
        self.encoder = deepcopy(self.autoencoder.network.encoder).requires_grad_().train()
        self.scores = nn.Linear(self.encoder.code_width, scored_classes(self.classes))

    @classmethod
    def of(cls, autoencoder: Autoencoder, data: CohortDataModule, epochs: int) -> tuple[Self, CohortDataModule]:
        """The stage for a trained autoencoder, and what it learns from: the split's training cases alone."""
        if not data.split.val:
            raise InputError(
                "With --model.finetune_epochs the encoder learns every training label, so only validation cases can "
                "score a head. Set --data.val above 0."
            )
        own = data.for_split(data.cohort, replace(data.split, val=(), test=()))
        # The size of a batch is the head's setting, which a sweep may vary.
        own.batch_size = None
        return cls(autoencoder=autoencoder, classes=len(data.cohort.task.classes), epochs=epochs, seed=data.seed), own

    def contents(self) -> dict[str, Any]:
        """What it has learned, and its losses on the way."""
        return {"encoder": weights_of(self.encoder), "curve": self.curve}

    def restore(self, contents: dict[str, Any]) -> Self:
        """Take the encoder of those `contents`."""
        self.encoder.load_state_dict(contents["encoder"])
        return self

    def configure_dataset(self, data: CohortDataModule, part: str) -> CaseBatches:
        data.cohort.prepare(self.trainer.strategy)
        cases, inputs = data.split.train, data.slice_inputs(augmented=True)
        batches = CaseBatches(cases, data.cohort.task.classes, [cases], data.effective_batch_size, inputs)
        self._class_weights = 1 / torch.from_numpy(batches.labels).bincount(minlength=self.classes).clamp(min=1)
        return batches

    def learning_rates(self) -> dict[nn.Module, float]:
        return {self: self.learning_rate}

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        labels, lengths = batch["labels"], batch["lengths"]
        scores = self.scores(self.encoder.code(self.encoder(batch["pixels"]))).float()
        padded = pad_sequence(scores.split(lengths), batch_first=True)
        mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(self.device)
        logits = with_negative(top_mean(padded, mask, AUXILIARY_SHARE))
        weights = self._class_weights.to(self.device)
        loss = cross_entropy(logits, labels, weights, label_smoothing=self.label_smoothing)
        self.log_loss("train_loss", loss, len(labels))
        return loss

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        """It has no validation case. Lightning warns if the method is absent."""
