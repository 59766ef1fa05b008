"""Stage two: learn each scan's class from its sequence of slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lightning_modules.scheduled import ScheduledModule
from lightning_modules.settings import ModelSettings
from slicewise.inference.calibration import fit_calibration
from slicewise.networks.classifier import Classifier, Readout
from slicewise.networks.heads.lesions import LesionHead
from slicewise.networks.heads.patches import scored_classes, top_mean, with_negative

# The share of a scan's slices that the guide takes to show its class.
GUIDING_SHARE = 0.15
Batch = dict[str, Any]


class SequenceClassifier(ScheduledModule):
    """Trains a head on a frozen encoder's features.

    A batch has `features`, `labels` and `trains`, which says for each case which of the head's members learn from it.
    In validation, a case is judged by the members that do not, and may be followed by its mirror image.

    Args:
        readout: The head.
        settings: How it learns.
        counts: Training cases of each class. The loss weighs the classes equally.
    """

    class_weights: Tensor

    def __init__(self, readout: Readout, settings: ModelSettings, counts: Sequence[int]) -> None:
        super().__init__(settings.weight_decay)
        self.readout, self.settings = readout, settings
        weights = sum(counts) / len(counts) / torch.tensor(counts).clamp(min=1)
        self.register_buffer("class_weights", weights, persistent=False)
        self.judged: list[tuple[Tensor, Tensor]] = []

    def learning_rates(self) -> dict[nn.Module, float]:
        return {self.readout: self.settings.learning_rate}

    def features(self, batch: Batch) -> Tensor:
        """(cases, slices, h, w, width + 1)."""
        return batch["features"]

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        """The training loss."""
        self.readout.head.progress = self.progress
        return self.weighted_loss(self.readout(features).logits, batch)

    def weighted_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The cross-entropy of (cases, members, classes) logits."""
        labels = batch["labels"][:, None].expand(logits.shape[:2])
        smoothing = self.settings.label_smoothing
        losses = cross_entropy(logits.float().transpose(1, 2), labels, reduction="none", label_smoothing=smoothing)
        weighted = losses * self.class_weights[labels] * batch["trains"]
        return weighted.sum() / batch["trains"].sum().clamp(min=1)

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.loss(self.features(batch), batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=len(batch["labels"]))
        if isinstance(head := self.readout.head, LesionHead):
            features, real = self.readout.standardised(self.features(batch["painted"]))
            paint = nn.functional.adaptive_avg_pool2d(batch["painted"]["lesions"], (real.shape[2], real.shape[3]))
            return loss + head.finding_loss(features, real, paint)
        return loss

    def held_out_logits(self, batch: Batch) -> Tensor:
        """(cases, classes), from the members that never learned from each case."""
        self.readout.head.progress = 1.0
        unseen = ~batch["trains"][..., None]
        logits = self.readout(self.features(batch)).logits.float().unflatten(0, (len(unseen), -1)).mean(1)
        return (logits * unseen).sum(1) / unseen.sum(1)

    def validation_step(self, batch: Batch) -> None:
        self.judged.append((self.held_out_logits(batch).cpu(), batch["labels"].cpu()))

    def on_validation_epoch_end(self) -> None:
        logits, labels = (torch.cat(parts).numpy() for parts in zip(*self.judged, strict=True))
        self.judged.clear()
        self.log("val_loss", calibrated_loss(logits, labels))


class FinetunedClassifier(SequenceClassifier):
    """Trains the encoder too. A batch has `pixels`, all slices end to end, and `lengths` in place of `features`.

    Where a head reads sequences of codes, a second loss asks a few slices of each scan to show its class. That guide
    gives the encoder a direct signal, which it lacks behind an untrained head. It is no part of the model.
    """

    def __init__(self, classifier: Classifier, settings: ModelSettings, counts: Sequence[int]) -> None:
        super().__init__(classifier.readout, settings, counts)
        self.classifier, built = classifier, classifier.architecture
        self.guide = None
        if built.max_slices > 1 and not classifier.readout.head.reads_patches:
            self.guide = nn.Linear(self.readout.width, scored_classes(built.classes))
        encoder = classifier.encoder.requires_grad_(settings.finetune_blocks is None)
        if settings.finetune_blocks:
            for layer in encoder.last_blocks(settings.finetune_blocks):  # type: ignore[operator]
                layer.requires_grad_()

    def learning_rates(self) -> dict[nn.Module, float]:
        rate = self.settings.learning_rate
        pretrained = self.classifier.architecture.pretrained
        rates = {
            self.readout: rate,
            self.classifier.encoder: self.settings.encoder_learning_rate if pretrained else rate,
        }
        return rates | ({self.guide: rate} if self.guide else {})

    def on_train_epoch_start(self) -> None:
        # A pretrained network keeps its own batch statistics: those of a few scans would unsettle it.
        self.classifier.encoder.train(not self.classifier.architecture.pretrained)

    def features(self, batch: Batch) -> Tensor:
        sequences = self.classifier.sequences(batch["pixels"], batch["lengths"])
        return nn.utils.rnn.pad_sequence(sequences, batch_first=True)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        steers = not self.guide or self.progress >= self.readout.head.steers_from
        loss = super().loss(features if steers else features.detach(), batch)
        if self.guide:
            codes, real = self.readout.standardised(features)
            logits = top_mean(self.guide(codes.flatten(2)).float(), real.flatten(1), GUIDING_SHARE)
            loss = loss + self.weighted_loss(with_negative(logits)[:, None], batch)
        return loss


def calibrated_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The class-balanced cross-entropy that the model would have once calibrated, as it is when delivered."""
    counts = np.bincount(labels, minlength=logits.shape[1])
    if not (np.isfinite(logits).all() and counts.all()):
        return float("nan")
    balanced = fit_calibration(logits, labels).probabilities(logits) / counts
    right = balanced[np.arange(len(labels)), labels] / balanced.sum(1)
    return float(np.average(-np.log(right.clip(1e-12)), weights=1 / counts[labels]))
