"""Learn a random forest on features that are computed once for all folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from experiments.learners import Learnt
from experiments.learners.forest_methods import forest_methods
from experiments.learners.trees import grow
from experiments.recipe import Recipe
from experiments.stages import Stages
from experiments.study import Study
from lightning_modules.forest import ForestSettings
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import Split, inner_folds
from slicewise.console import track
from slicewise.errors import InputError
from slicewise.inference.cnn_features import CnnFeatures, CnnSettings
from slicewise.inference.forest import Forest
from slicewise.inference.forest_features import ForestFeatures
from slicewise.inference.forest_scorer import (
    EXTRA_CLASSES,
    FoldForest,
    ForestScorer,
    case_logits,
    forest_input,
    row_classes,
)
from slicewise.inference.radiomic_features import RadiomicFeatures
from slicewise.networks.imagenet import ImageNetEncoder
from slicewise.parallel import in_parallel
from slicewise.radiomics import RadiomicsSettings


class ForestLearner:
    """See `Learner`. Folds and trials share the features, which learn nothing."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._encoder: ImageNetEncoder | None = None
        self._sources: dict[ForestFeatures, ForestFeatures] = {}
        self._table: tuple[object, dict[str, np.ndarray]] = (None, {})
        self._importances = np.zeros(0)

    def learn(self, split: Split, stages: Stages) -> Learnt:
        if stages.recipe.model.inner_folds < 2 and not split.val:
            raise InputError(
                "Nothing is held out to set the threshold on. Set --model.inner_folds above 1, or --data.val above 0."
            )
        features, ranks = self._features(stages.recipe.forest, stages), stages.ranks
        rows = self._rows(features, stages)
        return cast(Learnt, ranks.agreed(ranks.first and self._learn(split, features, rows, stages.recipe)))

    def scorer(self, folds: Sequence[Learnt], stages: Stages) -> ForestScorer:
        states, made = [fold["state"] for fold in folds], []
        for state in states:
            settings = ForestSettings(**state["settings"])
            forest = Forest.from_state(state["forest"])
            made.append(FoldForest(forest, self._features(settings, stages), settings.unit_norm))
        # One fold's importances are much a matter of chance, so the report shows their mean.
        alike = [state for state, fold in zip(states, made, strict=True) if fold.features is made[0].features]
        self._importances = np.mean([state["importances"].numpy() for state in alike], axis=0)
        return ForestScorer(tuple(made))

    def illustrations(self, split: Split, learnt: Learnt, stages: Stages) -> dict[str, Any]:
        names = self._features(stages.recipe.forest, stages).names(split.train[0])
        return {"importances": pd.Series(self._importances, names)}

    def methods(self, stages: Stages) -> str:
        return forest_methods(stages.recipe, self.study, self._features(stages.recipe.forest, stages))

    def _learn(self, split: Split, features: ForestFeatures, rows: dict[str, np.ndarray], recipe: Recipe) -> Learnt:
        classes, settings, folds = self.study.task.classes, recipe.forest, recipe.model.inner_folds
        labels = {
            case.id: row_classes(features.contents(case), classes.index(case.label or ""), len(classes))
            for case in split.train
        }

        def grown(cases: Sequence[Case], trees: int) -> tuple[Forest, np.ndarray]:
            table, answers = (np.concatenate([part[case.id] for case in cases]) for part in (rows, labels))
            return grow(table, answers, len(classes) + EXTRA_CLASSES, trees, recipe.seed)

        forest, importances = grown(split.train, settings.trees)
        logits = {case.id: case_logits(forest, rows[case.id]) for case in split.val}
        if folds > 1:
            for train, held_out in inner_folds(split.train, self.study.audit.groups, folds, recipe.seed):
                inner, _ = grown(train, settings.trees_inside)
                logits |= {case.id: case_logits(inner, rows[case.id]) for case in held_out}
        state = {"forest": forest.state(), "settings": asdict(settings), "importances": torch.from_numpy(importances)}
        return Learnt(state=state, held_out=list(logits), logits=torch.tensor(np.array([*logits.values()])), curves=[])

    def _features(self, settings: ForestSettings, stages: Stages) -> ForestFeatures:
        """The same object for the same features."""
        data, model, (modality,) = stages.recipe.data, stages.recipe.model, self.study.preprocessing.modalities
        features: ForestFeatures
        if settings.features == "radiomics":
            schemes = Counter(case.mask_scheme or "binary" for case in self.study.cases)
            features = RadiomicFeatures(
                RadiomicsSettings(
                    modality, settings.bins, data.bias_correction, settings.normalisation, settings.voxel_mm
                ),
                "binary" if "binary" in schemes else schemes.most_common(1)[0][0],
            )
        else:
            self._encoder = self._encoder or ImageNetEncoder(model.encoder, model.weights, str(stages.ranks.device))
            pictures = CnnSettings(modality, settings.cnn_method, data.plane, data.bias_correction)
            features = CnnFeatures(pictures, self._encoder)
        return self._sources.setdefault(features, features)

    def _rows(self, features: ForestFeatures, stages: Stages) -> dict[str, np.ndarray]:
        """Each case's `forest_input`, by ID. The ranks share the work, and the first gets theirs from the cache."""
        unit_norm, ranks = stages.recipe.forest.unit_norm, stages.ranks

        def rows_of(case: Case) -> tuple[str, np.ndarray]:
            try:
                return case.id, forest_input(features.rows(case), unit_norm)
            except InputError as error:
                raise InputError(f"Case {case.id}: {error}") from error

        if self._table[0] != (features, unit_norm):
            own = ranks.share(self.study.cases)
            # A network spreads each case over the cores itself.
            found = map(rows_of, own) if isinstance(features, CnnFeatures) else in_parallel(rows_of, own)
            rows = dict(track(found, "Computing features", len(own)))
            ranks.wait()
            rows.update([rows_of(case) for case in self.study.cases if ranks.first and case.id not in rows])
            self._table = ((features, unit_norm), rows)
        return self._table[1]
