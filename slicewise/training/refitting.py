"""Fit a finished model's calibration and head again, to a few cases from elsewhere."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from slicewise.cohorts.cohort import Case
from slicewise.console import track
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.inference.calibration import Calibration, fit_calibration
from slicewise.inference.model import Model
from slicewise.inference.network_scorer import FoldNetwork, NetworkScorer
from slicewise.networks.classifier import Classifier

# The prior on the head's weights lets a typical case's calibrated logits move by about this much.
PRIOR_SD = 4.0


def refitted(
    model: Model, cohort: PreparedCohort, parts: Sequence[Sequence[Case]], head: bool, sensitivity: float | None = None
) -> list[Model]:
    """For each part of a cohort, the model that has learned from it alone. Of an ensemble, each fold learns."""
    labels = [cohort.labels([case.id for case in part]) for part in parts]
    cases = {case.id: case for part in parts for case in part}
    rows = [[list(cases).index(case.id) for case in part] for part in parts]

    def logits(each: Model, part: Sequence[Case]) -> np.ndarray:
        return np.stack([each.logits(case, each.scorer.score(case, cohort.slices(case))) for case in part], 1)

    def calibrated(each: Model, scores: np.ndarray, truth: np.ndarray) -> Model:
        pairs = zip(each.calibrations, scores, strict=True)
        return replace(each, calibrations=tuple(recalibrated(old, own, truth, sensitivity) for old, own in pairs))

    before = logits(model, list(cases.values()))
    models = [calibrated(model, before[:, own], truth) for own, truth in zip(rows, labels, strict=True)]
    # The models that a joint one is compared with are calibrated alike, or its gain would be the calibration's.
    for name, alone in model.alone.items():
        scores = logits(alone, list(cases.values()))
        for n, (own, truth) in enumerate(zip(rows, labels, strict=True)):
            pairs = zip(models[n].joints, calibrated(alone, scores[:, own], truth).calibrations, strict=True)
            joints = (replace(joint, calibrations=joint.calibrations | {name: new}) for joint, new in pairs)
            models[n] = replace(models[n], joints=tuple(joints))
    if not (head and isinstance(model.scorer, NetworkScorer)):
        return models
    folds: list[list[FoldNetwork]] = [[] for _ in parts]
    for index, fold in enumerate(track(model.scorer.folds, "Refitting the head", len(before))):
        gradients = torch.stack([_gradients(fold, cohort.pixels(case)) for case in cases.values()])
        for each, own, truth, done in zip(models, rows, labels, folds, strict=True):
            calibration = each.calibrations[index]
            start = torch.tensor(calibration.scale * before[index, own] + calibration.bias, dtype=torch.float32)
            done.append(_moved(fold, weight_change(gradients[own], start, torch.tensor(truth)) / calibration.scale))
    models = [replace(model, scorer=replace(model.scorer, folds=tuple(done))) for done in folds]
    return [
        calibrated(each, logits(each, part), truth) for each, part, truth in zip(models, parts, labels, strict=True)
    ]


def recalibrated(old: Calibration, logits: np.ndarray, labels: np.ndarray, sensitivity: float | None) -> Calibration:
    """Fitted among the classes that have a case. Any other keeps its old place against the mean of those."""
    present, truth = np.unique(labels, return_inverse=True)
    new = fit_calibration(logits[:, present], truth, sensitivity=sensitivity)
    bias = (np.array(old.bias) - np.take(old.bias, present).mean()) * new.scale / old.scale
    bias[present] = new.bias
    return replace(new, bias=bias.tolist(), threshold=new.threshold if len(bias) == 2 else None)


def weight_change(gradients: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    """The change that minimises a class-balanced cross-entropy plus its own square, in the linearised network.

    The network then need not run again for each step and each part of a cross-validation.

    Args:
        gradients: (cases, classes, weights), of the logits.
        logits: (cases, classes), as they are.
        labels: (cases,)
    """
    # What all cases share is left to the biases, which are free.
    rows = (gradients - gradients.mean(0)).flatten(0, 1)
    variances, axes = torch.linalg.eigh((rows @ rows.T).double())
    kept = variances > 1e-5 * variances[-1]
    axes, lengths = axes[:, kept], variances[kept].sqrt()
    unit = PRIOR_SD / variances.mean().sqrt()
    change, bias = (
        torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (len(lengths), logits.shape[1])
    )
    optimizer = torch.optim.LBFGS([change, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        moved = logits + bias + (axes @ (change * lengths * unit)).view_as(logits)
        value = len(labels) * cross_entropy(moved, labels, 1 / labels.bincount().double()) + change @ change / 2
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return (axes @ (change.detach() / lengths * unit)).float() @ rows


def _gradients(fold: FoldNetwork, pixels: np.ndarray) -> Tensor:
    """(classes, weights), of a case's logits less their mean."""
    built, readout = fold.classifier.architecture, fold.classifier.readout
    views = [fold.features.cached(view.numpy()) for view in built.views(torch.tensor(pixels), built.mirror)]
    logits = readout(torch.from_numpy(np.stack(views))).logits.mean((0, 1))
    rows = [
        torch.autograd.grad(each, _weights(fold.classifier), retain_graph=True, materialize_grads=True)
        for each in (logits - logits.mean())[1:]
    ]
    later = torch.stack([torch.cat([each.flatten() for each in row]) for row in rows])
    return torch.cat([-later.sum(0, keepdim=True), later])


def _moved(fold: FoldNetwork, change: Tensor) -> FoldNetwork:
    encoder = fold.classifier.encoder
    classifier = deepcopy(fold.classifier, {id(encoder): encoder})
    weights = _weights(classifier)
    vector_to_parameters(parameters_to_vector(weights).detach() + change, weights)
    return replace(fold, classifier=classifier)


def _weights(classifier: Classifier) -> list[Tensor]:
    return [each for each in classifier.readout.parameters() if each.requires_grad]
