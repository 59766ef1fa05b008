"""One trial: a point's recipe, learned on a split and judged on the cases that it held out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np

from experiments.learners import Learner, Learnt
from experiments.recipe import Recipe
from experiments.stages import Diverged, Stages
from experiments.study import Study
from experiments.sweeps.space import Point, points
from lightning_modules.sequence_classifier import calibrated_loss
from slicewise.cohorts.splits import Split
from slicewise.errors import InputError
from slicewise.inference.calibration import fit_calibration
from slicewise.networks.classifier import AUTOENCODER

# The first pattern that a setting matches says why it cannot vary, or with "" that it can.
FIXED = {
    ("data.batch_size", "data.augment", "data.copies", "data.modality_dropout"): "",
    ("data.*", "model.encoder", "*.weights"): "all trials share one cohort, split, preprocessing and encoder",
    ("forest.features", "forest.cnn_method"): "it decides which cases' masks will do, and all trials share one cohort",
    ("model.finetune", "*.inner_folds"): "it changes which cases are held out, so the losses would not compare",
    ("*.sensitivity",): "it sets the threshold, which the loss does not depend on",
    ("trainer.max_*", "trainer.min_*", "trainer.gradient_clip_*", "trainer.accumulate_grad_batches"): "",
    ("trainer.*",): "it does not change what a trial learns",
    ("*.*",): "",
    ("*",): "it belongs to the whole run",
}


@dataclass(frozen=True)
class Trial:
    """A point, and the recipe that has its settings."""

    point: Point
    recipe: Recipe


def plan_trials(recipe: Recipe) -> list[Trial]:
    """The trials of the recipe's sweep, if it has one. A fault in any of them shows before the first is trained."""
    if recipe.config.sweep is None:
        return []
    if recipe.method == "autoencoder":
        raise InputError("A sweep ranks classifiers. Sweep the autoencoder.* settings of a recipe that has a head.")
    planned = points(recipe.config.sweep, recipe.seed)
    for key in planned[0]:
        if key not in recipe.config:
            raise InputError(f"The sweep varies {key}, which is no setting. `slicewise fit --help` lists them.")
        if reason := next(why for patterns, why in FIXED.items() if any(fnmatch(key, each) for each in patterns)):
            raise InputError(f"{key} cannot be swept: {reason}. Give each value a run of its own, and `compare` them.")
        if not _has_use_for(recipe, key):
            raise InputError(f"The sweep varies {key}, which this recipe does not use. Take it out of the sweep.")
    plain, trials = recipe.changed({"sweep": None}), []
    for point in planned:
        try:
            changed = plain.changed(point)
        except InputError as error:
            raise InputError(f"The sweep's trial with {described(point)} cannot run: {error}") from error
        trials.append(Trial({key: changed.config[key] for key in point}, changed))
    return trials


def trains_autoencoder(recipe: Recipe) -> bool:
    """Whether a classifier's recipe begins by training one."""
    return recipe.method == "network" and recipe.model.encoder == AUTOENCODER and not recipe.autoencoder.weights


def _has_use_for(recipe: Recipe, key: str) -> bool:
    if key.startswith("autoencoder."):
        return trains_autoencoder(recipe)
    return key.startswith("forest.") == (recipe.method == "forest")


def described(point: Point) -> str:
    """`model.dropout 0.1, model.head lstm`."""
    return ", ".join(f"{key} {value}" for key, value in point.items())


def attempt(learner: Learner, split: Split, stages: Stages) -> Learnt | None:
    """What a trial learned, or None if it diverged."""
    try:
        return learner.learn(split, stages)
    except Diverged:
        return None


def held_out_figures(study: Study, folds: Sequence[Learnt | None]) -> dict[str, float]:
    """`val_loss`, which ranks trials, and `val_auc`, as means over the folds. Both are NaN if one diverged."""
    from sklearn.metrics import roc_auc_score

    classes, figures = study.task.classes, []
    known = {case.id: classes.index(case.label or "") for case in study.cases}
    for fold in folds:
        if fold is None or not fold["logits"].isfinite().all():
            return {"val_loss": math.nan, "val_auc": math.nan}
        logits, labels = fold["logits"].numpy(), np.array([known[name] for name in fold["held_out"]])
        probabilities = fit_calibration(logits, labels).probabilities(logits)
        figures.append([calibrated_loss(logits, labels), roc_auc_score(np.eye(len(classes))[labels], probabilities)])
    return dict(zip(("val_loss", "val_auc"), np.mean(figures, axis=0).tolist(), strict=True))
