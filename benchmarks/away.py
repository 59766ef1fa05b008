"""Train a recipe on all of one cohort, and score it on scans from other hospitals, for each source and seed.

python -m benchmarks.away pretrained/screening.yaml DATA/hemispheres DATA/away-halves --out runs/away
python -m benchmarks.away pretrained/typing.yaml DATA/figshare DATA/away-typing --out runs/away-typing
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score

import slicewise
from slicewise.cohorts.cohort import Case
from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.inference.model import Model


def opened(run: Path, data: Path) -> tuple[Model, PreparedCohort]:
    """A network that caches its features, and a cohort in its classes, less any patient that it was trained on."""
    model = slicewise.load(run)
    model = replace(model, scorer=replace(model.scorer, cached=True))  # type: ignore[type-var]
    return model, CohortDataModule(data).open_for(model, run)


def answers(model: Model, cohort: PreparedCohort, cases: Sequence[Case]) -> pd.DataFrame:
    """By case, the label, source, predicted class and probabilities."""
    rows = {}
    for case in cases:
        answer = model.predict_slices(case, cohort.slices(case))
        known = {"label": case.label, "source": case.columns.get("source", "all"), "predicted": answer.predicted}
        rows[case.id] = known | answer.probabilities
    return pd.DataFrame.from_dict(rows, orient="index")


def figures(rows: pd.DataFrame, classes: tuple[str, ...]) -> dict[str, float]:
    """AUC, balanced accuracy, and the share that is right in each class and in each source's part of it."""
    right = rows.label == rows.predicted
    return {
        "AUC": np.mean([roc_auc_score(rows.label == name, rows[name]) for name in classes]),
        "balanced accuracy": recall_score(rows.label, rows.predicted, average="macro"),
        **right.groupby(rows.label).mean(),
        **(right.groupby(rows.label + ", " + rows.source).mean() if rows.source.nunique() > 1 else {}),
    }


def main(
    recipe: str, home: Path, away: Path, *, out: Path, seeds: int = 3, settings: dict[str, Any] | None = None
) -> None:
    """Print each seed's figures, and their mean and spread.

    Args:
        recipe: What to train.
        home: The cohort to train on. Each seed uses all of it.
        away: The cohort to score.
        out: Gets a run for each seed. One that is there already is used as it is.
        seeds: How many.
        settings: Changes to the recipe.
    """
    columns = {}
    for seed in range(seeds):
        if not (run := out / f"seed-{seed}").joinpath("model.ckpt").is_file():
            own = {"seed_everything": seed, "data.test": 0, "model.decoder": False, "report": False}
            slicewise.fit(recipe, home, run, own | (settings or {}))
        model, cohort = opened(run, away)
        columns[run.name] = figures(answers(model, cohort, cohort.cases), model.classes)
    table = pd.DataFrame(columns)
    print(table.assign(mean=table.mean(axis=1), sd=table.std(axis=1)).round(3).to_string())


if __name__ == "__main__":
    from jsonargparse import auto_cli

    auto_cli(main)
