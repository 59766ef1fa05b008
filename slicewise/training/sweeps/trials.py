"""One trial: a point's recipe, fitted on a split and scored on the cases that it held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np
from jsonargparse import Namespace

from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.errors import InputError
from slicewise.lightning_modules.base import Diverged
from slicewise.lightning_modules.classifier import FoldResult, held_out_metrics
from slicewise.training.fitting import FirstStages, Fitter
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe
from slicewise.training.sweeps.space import Point, points
from slicewise.training.usage import unused_by

# The first pattern that a setting matches says why it cannot vary, or with "" that it can.
FIXED = {
    ("data.batch_size", "data.augment", "data.copies", "data.modality_dropout"): "",
    (
        "data.*",
        "model.encoder",
        "model.encoder.*",
        "model.finetune_epochs",
        "*.weights",
    ): "all trials share one cohort, split, preprocessing and encoder",
    (
        "forest.features",
        "forest.cnn_method",
        "forest.outline*",
    ): "it decides which masks will do, and trials share a cohort",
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

    def run(self, data: CohortDataModule, ranks: Ranks, stages: FirstStages | None) -> FoldResult | None:
        """What it learns on the data's split, or None if it diverges. Given no first stages, it trains its own."""
        try:
            return Fitter(self.recipe, self.recipe.data.for_split(data.cohort, data.split), ranks).classifier(stages)
        except Diverged:
            return None


def plan_trials(recipe: Recipe) -> list[Trial]:
    """The trials of the recipe's sweep, if it has one. A fault in any of them shows before the first is trained."""
    if recipe.config.sweep is None:
        return []
    if recipe.method == "autoencoder":
        raise InputError("A sweep ranks classifiers. Sweep the autoencoder.* settings of a recipe that has a head.")
    planned = points(recipe.config.sweep, recipe.seed)
    for key in planned[0]:
        # An argument of the user's own head is kept under its `init_args`.
        if key not in recipe.config and key.replace("model.head.", "model.head.init_args.") not in recipe.config:
            raise InputError(f"The sweep varies {key}, which is no setting. `slicewise fit --help` lists them.")
        if reason := next(why for patterns, why in FIXED.items() if any(fnmatch(key, each) for each in patterns)):
            raise InputError(f"{key} cannot be swept: {reason}. Give each value a run of its own, and `compare` them.")
        if key in recipe.objects:
            raise InputError(f"The sweep varies {key}, which is also given as an object. Leave out one of the two.")
        if unused_by(recipe, key):
            raise InputError(f"The sweep varies {key}, which this recipe does not use. Take it out of the sweep.")
    plain, trials = recipe.changed({"sweep": None}), []
    for point in planned:
        try:
            changed = plain.changed(point)
        except InputError as error:
            raise InputError(f"The sweep's trial with {described(point)} cannot run: {error}") from error
        trials.append(Trial({key: _shown(changed.config.get(key), given) for key, given in point.items()}, changed))
    return trials


def _shown(parsed: object, given: object) -> object:
    """A value as parsed, so that the text `1e-5` is a number, but a class as it was named."""
    return given if parsed is None or isinstance(parsed, Namespace) else parsed


def described(point: Point) -> str:
    """`model.dropout 0.1, model.head lstm`."""
    return ", ".join(f"{key} {value}" for key, value in point.items())


def trial_metrics(cohort: PreparedCohort, folds: Sequence[FoldResult | None]) -> dict[str, float]:
    """`val_loss`, which ranks trials, and `val_auc`, as means over the folds. Both are NaN if one diverged."""
    each = [held_out_metrics(fold.logits.numpy(), cohort.labels(fold.held_out)) if fold else {} for fold in folds]
    return {name: float(np.mean([fold.get(name, np.nan) for fold in each])) for name in ("val_loss", "val_auc")}
