"""Learn a random forest on features that are computed once for all folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from experiments.learners import Learnt
from experiments.learners.forest_methods import forest_methods
from experiments.learners.trees import grow
from experiments.stages import Stages
from experiments.study import Study
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import Split, inner_folds
from slicewise.console import track
from slicewise.errors import InputError
from slicewise.inference.cnn_features import CnnFeatures, CnnSettings
from slicewise.inference.forest import Forest
from slicewise.inference.forest_features import ForestFeatures
from slicewise.inference.forest_scorer import EXTRA_CLASSES, ForestScorer, case_logits, forest_input, row_classes
from slicewise.inference.radiomic_features import RadiomicFeatures
from slicewise.networks.imagenet import ImageNetEncoder
from slicewise.parallel import in_parallel
from slicewise.radiomics import RadiomicsSettings


@dataclass(frozen=True)
class Described:
    """The study's features.

    Args:
        shaping: The settings that they depend on.
        features: What made them.
        rows: Each case's `forest_input`, by ID.
    """

    shaping: tuple[object, ...]
    features: ForestFeatures
    rows: dict[str, np.ndarray]


class ForestLearner:
    """See `Learner`. Folds and trials share the features, which learn nothing."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._described: Described | None = None
        self._importances = np.zeros(0)

    def learn(self, split: Split, stages: Stages) -> Learnt:
        if stages.recipe.model.inner_folds < 2 and not split.val:
            raise InputError(
                "Nothing is held out to set the threshold on. Set --model.inner_folds above 1, or --data.val above 0."
            )
        described = self._describe(stages)
        return cast(Learnt, stages.ranks.agreed(stages.ranks.first and self._learn(split, described, stages)))

    def scorer(self, folds: Sequence[Learnt], stages: Stages) -> ForestScorer:
        # One fold's importances are mostly chance, so the report shows the mean of those that were delivered.
        self._importances = np.mean([fold["state"]["importances"].numpy() for fold in folds], axis=0)
        forests = tuple(Forest.from_state(fold["state"]["forest"]) for fold in folds)
        return ForestScorer(self._describe(stages).features, stages.recipe.forest.unit_norm, forests)

    def illustrations(self, split: Split, learnt: Learnt, stages: Stages) -> dict[str, Any]:
        return {"importances": pd.Series(self._importances, self._describe(stages).features.names(split.train[0]))}

    def methods(self, stages: Stages) -> str:
        return forest_methods(stages.recipe, self.study, self._describe(stages).features)

    def _learn(self, split: Split, described: Described, stages: Stages) -> Learnt:
        recipe, classes, rows = stages.recipe, self.study.task.classes, described.rows
        labels = {
            case.id: row_classes(described.features.contents(case), classes.index(case.label or ""), len(classes))
            for case in split.train
        }

        def grown(cases: Sequence[Case], trees: int) -> tuple[Forest, np.ndarray]:
            table, answers = (np.concatenate([part[case.id] for case in cases]) for part in (rows, labels))
            return grow(table, answers, len(classes) + EXTRA_CLASSES, trees, recipe.seed)

        forest, importances = grown(split.train, recipe.forest.trees)
        logits = {case.id: case_logits(forest, rows[case.id]) for case in split.val}
        folds = recipe.model.inner_folds
        for train, held_out in (
            inner_folds(split.train, self.study.audit.groups, folds, recipe.seed) if folds > 1 else ()
        ):
            inner, _ = grown(train, recipe.forest.trees_inside)
            logits |= {case.id: case_logits(inner, rows[case.id]) for case in held_out}
        state = {"forest": forest.state(), "importances": torch.from_numpy(importances)}
        return Learnt(state=state, held_out=list(logits), logits=torch.tensor(np.array([*logits.values()])), curves=[])

    def _describe(self, stages: Stages) -> Described:
        data, model, forest = stages.recipe.data, stages.recipe.model, stages.recipe.forest
        (modality,) = self.study.preprocessing.modalities
        radiomics = RadiomicsSettings(
            modality, forest.bins, data.bias_correction, forest.normalisation, forest.voxel_mm
        )
        cnn = CnnSettings(modality, forest.cnn_method, data.plane, data.bias_correction)
        shaping = (forest.features, radiomics, cnn, model.encoder, model.weights, forest.unit_norm)
        if self._described and self._described.shaping == shaping:
            return self._described

        features: ForestFeatures
        if forest.features == "radiomics":
            schemes = Counter(case.mask_scheme or "binary" for case in self.study.cases)
            features = RadiomicFeatures(radiomics, "binary" if "binary" in schemes else schemes.most_common(1)[0][0])
        else:
            features = CnnFeatures(cnn, ImageNetEncoder(model.encoder, model.weights, str(stages.ranks.device)))

        def rows_of(case: Case) -> np.ndarray:
            try:
                return forest_input(features.rows(case), forest.unit_norm)
            except InputError as error:
                raise InputError(f"Case {case.id}: {error}") from error

        # A network spreads each case over the cores itself.
        own, each = stages.ranks.share(self.study.cases), in_parallel if forest.features == "radiomics" else map
        found = track(each(rows_of, own), "Computing features", len(own))
        rows = dict(zip((case.id for case in own), found, strict=True))
        stages.ranks.wait()
        if stages.ranks.first:
            rows |= {case.id: rows_of(case) for case in self.study.cases if case.id not in rows}
        self._described = Described(shaping, features, rows)
        return self._described
