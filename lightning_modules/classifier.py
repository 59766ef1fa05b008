"""What every classifier does once it has learned: calibrate, test, predict and become a model file."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_auroc, multiclass_recall

from slicewise.cohorts.cohort import Case
from slicewise.console import track
from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.datasets import Batch, CaseBatches
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.errors import InputError
from slicewise.inference.calibration import decide, fit_calibration
from slicewise.inference.familiarity import Familiarity, describe
from slicewise.inference.model import Model, Prediction
from slicewise.inference.scorer import Scorer
from slicewise.lightning_modules.base import CohortModule, Curve
from slicewise.lightning_modules.covariates import with_covariates


@dataclass(frozen=True)
class FoldResult:
    """What a classifier learned on one split, in tensors and plain values.

    Args:
        state: Its weights or trees.
        held_out: IDs of the training and validation cases that were scored by a model which had not learned from them.
        logits: Their (cases, classes) scores, which calibrate the model and rank a sweep's trials.
        curves: Of all its stages.
        hard_negatives: Such scores of the normal cases' copies from other hospitals, which raise the threshold.
    """

    state: dict[str, Any]
    held_out: list[str]
    logits: Tensor
    curves: Curve
    hard_negatives: Tensor | None = None


class CohortClassifier(CohortModule):
    """A subclass opens the data, builds its training batches, sets `result` and makes a `Scorer` from results."""

    sensitivity: float | None
    finetune = False
    scoring_device = "cpu"
    data: CohortDataModule
    batches: CaseBatches

    def __post_init__(self) -> None:
        super().__post_init__()
        self.result: FoldResult | None = None
        self._split_key: str | None = None
        self._outputs: list[tuple[Tensor, Tensor]] = []

    def open(self, data: CohortDataModule) -> None:
        """Open the data in the way that this classifier needs."""
        raise NotImplementedError

    def build(self) -> CaseBatches:
        """Make what is still to learn from `self.data`, and give the training and held-out batches."""
        raise NotImplementedError

    def score_held_out(self) -> FoldResult:
        """Score the held-out cases with the present weights."""
        raise NotImplementedError

    def scorer(self, results: Sequence[FoldResult]) -> Scorer:
        """The networks or forests of some folds."""
        raise NotImplementedError

    def with_decoder(self, result: FoldResult, cases: Sequence[Case]) -> FoldResult:
        """A fold's result, once it has also learned to outline from those of its cases, if it can."""
        return result

    def to_model(self, device: str = "cpu") -> Model:
        """The calibrated model, which predicts from raw scans and which `save` writes for `slicewise predict`."""
        if self.result is None:
            raise InputError(
                "Fit the module first. After loading weights, call trainer.validate(module, data) instead."
            )
        self.scoring_device, cases = device, self.data.split.train + self.data.split.val
        self.result = self.with_decoder(self.result, cases)
        return with_covariates(self, self.ensemble([self.result], cases), [self.result], [cases])[0]

    def ensemble(self, results: Sequence[FoldResult], cases: Sequence[Case]) -> Model:
        """The model of several folds, which between them learned from these cases."""
        cohort, scorer = self.data.cohort, self.scorer(results)
        calibrations = tuple(
            fit_calibration(
                each.logits,
                cohort.labels(each.held_out),
                sensitivity=self.sensitivity,
                hard_negatives=each.hard_negatives,
            )
            for each in results
        )
        # To an encoder that has learned from these scans, every other would look unusual.
        familiarity = familiarity_of(cohort, cases, None if self.finetune else scorer)
        seen, synthetic = cohort.audit.fingerprints(cases), cohort.task.cohort.synthetic
        for own in filter(None, (each.state.get("autoencoder") for each in results)):
            seen, synthetic = np.unique(np.concatenate([seen, own["seen"]]), axis=0), synthetic or own["synthetic"]
        task = cohort.task
        return Model(
            task.classes, task.label_map, synthetic, cohort.preprocessing, scorer, calibrations, familiarity, seen
        )

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._outputs.clear()
        if stage == "fit":
            self._attach(self.datamodule)

    def on_fit_end(self) -> None:
        super().on_fit_end()
        self.result = self.score_held_out()

    @torch.inference_mode(False)
    def configure_dataset(self, data: CohortDataModule, part: str) -> CaseBatches:
        if self.trainer.state.fn == "fit":
            return self.batches
        if self._split_key is None:
            raise InputError(f"The {type(self).__name__} has not been fitted. Call trainer.fit(module, data) first.")
        if not hasattr(self, "data") or (part == "val" and data != self.data):
            try:
                self._attach(data)
            except InputError as error:
                if part == "val":
                    raise
                raise InputError(
                    f"{error}\nTo calibrate a loaded module, call trainer.validate on its training data."
                ) from error
        self.result = self.result or self.score_held_out()
        self._cohort, self._cases = self.data.cohort, self.data.split.test
        if part != "val":
            self._model = self.to_model(str(self.trainer.strategy.root_device))
        if part == "predict" and data != self.data:
            self._cases = self._model.cases_in(data.path())
        elif part == "test" and data != self.data:
            self._cohort = data.open_for(self._model, self.data.split.train + self.data.split.val)
            self._cases = self._cohort.cases
        if part != "val" and not self._cases:
            raise InputError("The cohort has no test case. Give the CohortDataModule a `test` share above 0.")
        cases = self.batches.cases[:1] if part == "val" else self._cases
        return CaseBatches(cases, self._cohort.task.classes, (), self.batches.batch_size)

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        """Outside training, the held-out cases' scores are those of `result`."""

    def on_validation_epoch_end(self) -> None:
        hard = None
        if self._outputs:
            logits, labels = (torch.cat(parts).numpy() for parts in zip(*self._outputs, strict=True))
            self._outputs.clear()
        elif result := self.result:
            logits, labels, hard = (
                result.logits.numpy(),
                self.data.cohort.labels(result.held_out),
                result.hard_negatives,
            )
        else:
            return
        for name, value in held_out_metrics(logits, labels, self.sensitivity, hard).items():
            self.log(name, value, prog_bar=name in ("val_loss", "val_auc"), sync_dist=True)

    def test_step(self, batch: Batch, batch_idx: int = 0) -> None:
        cases = [self._cases[index] for index in batch["index"]]
        rows = [
            list(self._model.predict_slices(case, self._cohort.slices(case)).probabilities.values()) for case in cases
        ]
        self._outputs.append((torch.tensor(rows, dtype=torch.float64), batch["labels"].cpu()))

    def on_test_epoch_end(self) -> None:
        probabilities, labels = (torch.cat(parts).numpy() for parts in zip(*self._outputs, strict=True))
        self._outputs.clear()
        self.log_dict(_metrics("test", probabilities, labels, self._model.threshold), sync_dist=True)

    def predict_step(self, batch: Batch, batch_idx: int = 0) -> list[Prediction]:
        return list(self._model.predict_cases([self._cases[index] for index in batch["index"]]))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["split"] = self._split_key

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._require_same_split(checkpoint["split"])

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        # Other weights need a calibration of their own.
        self.result = None
        return super().load_state_dict(*args, **kwargs)

    def _attach(self, data: CohortDataModule) -> None:
        self.open(data)
        self._require_same_split(data.cohort.digest([data.split.train, data.split.val]))
        data.cohort.prepare(self.trainer.strategy)
        self.data, self.result, self.scoring_device = copy(data), None, str(self.trainer.strategy.root_device)
        self.batches = self.build()

    def _require_same_split(self, split_key: str) -> None:
        if self._split_key not in (None, split_key):
            raise InputError(
                "The module has learned from other cases, labels or slices, so its figures on these would not be fair. "
                "Give it the data that it was fitted on, or make a new module."
            )
        self._split_key = split_key


def familiarity_of(cohort: PreparedCohort, cases: Sequence[Case], scorer: Scorer | None) -> Familiarity:
    """What is usual in those cases' scans, and in a scorer's features of them."""
    # Each fold of a cross-validation asks again. The memo holds the scorer, so that no other can get its `id`.
    _, known = cohort.once(("described", id(scorer)), lambda: (scorer, dict[str, tuple[np.ndarray, Any]]()))
    new = [case for case in cases if case.id not in known]
    for case in track(new, "Describing the scans", len(new)):
        slices = cohort.slices(case)
        known[case.id] = describe(slices), scorer and scorer.mean_features(slices)
    descriptions, means = zip(*(known[case.id] for case in cases), strict=True)
    patients = [cohort.audit.groups[case.id] for case in cases]
    return Familiarity.fit(np.array(descriptions), patients, None if means[0] is None else np.array(means))


def held_out_metrics(
    logits: np.ndarray, labels: np.ndarray, sensitivity: float | None = None, hard_negatives: Tensor | None = None
) -> dict[str, float]:
    """`val_loss`, `val_auc` and the rest, as the model would have them once calibrated. NaN if it cannot be."""
    counts = np.bincount(labels, minlength=logits.shape[1])
    if not (np.isfinite(logits).all() and counts.all()):
        return dict.fromkeys(("val_loss", "val_auc", "val_accuracy", "val_balanced_accuracy"), np.nan)
    calibration = fit_calibration(logits, labels, sensitivity=sensitivity, hard_negatives=hard_negatives)
    probabilities = calibration.probabilities(logits)
    # The cross-entropy as if all classes were equally common.
    right = (probabilities / counts)[np.arange(len(labels)), labels] / (probabilities / counts).sum(1)
    loss = float(np.average(-np.log(right.clip(1e-12)), weights=1 / counts[labels]))
    return {"val_loss": loss} | _metrics("val", probabilities, labels, calibration.threshold)


def _metrics(part: str, probabilities: np.ndarray, labels: np.ndarray, threshold: float | None) -> dict[str, float]:
    classes, truth, predicted = (
        probabilities.shape[1],
        torch.tensor(labels),
        torch.tensor(decide(probabilities, threshold)),
    )
    # torchmetrics gives 0 for a class with no case, which would pass for a figure.
    absent = truth.bincount(minlength=classes) == 0
    recalls = multiclass_recall(predicted, truth, classes, "none").masked_fill(absent, torch.nan)
    areas = multiclass_auroc(torch.tensor(probabilities), truth, classes, "none").masked_fill(absent, torch.nan)
    values = {
        "auc": areas.mean(),
        "accuracy": (predicted == truth).double().mean(),
        "balanced_accuracy": recalls.nanmean(),
    }
    values |= {"specificity": recalls[0], "sensitivity": recalls[1]} if classes == 2 else {}
    return {f"{part}_{name}": float(value) for name, value in values.items()}
