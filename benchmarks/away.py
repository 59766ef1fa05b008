"""Train a recipe on all of one cohort, and score it on scans from other hospitals, for each source and seed.

python -m benchmarks.away pretrained/screening.yaml DATA/hemispheres DATA/away-halves --out runs/away
python -m benchmarks.away pretrained/typing.yaml DATA/figshare DATA/away-typing --out runs/away-typing
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

import slicewise
from slicewise.cohorts.layouts import open_cohort
from slicewise.inference.model import Model
from slicewise.inference.network_scorer import NetworkScorer


def figures(model: Model, away: Path) -> Iterator[tuple[str, float]]:
    """The AUC, the balanced accuracy, and the share of each class and source that is called rightly."""
    if isinstance(model.scorer, NetworkScorer):
        model = replace(model, scorer=replace(model.scorer, cached=True))
    known = {case.id: case for case in open_cohort(away).cases}
    rows = pd.DataFrame(
        {"label": known[each.case].label, "source": known[each.case].columns.get("source", "all")}
        | {"right": each.predicted == known[each.case].label, **each.probabilities}
        for each in model.predict_cases(model.cases_in(away))
    )
    yield "AUC", sum(roc_auc_score(rows["label"] == name, rows[name]) for name in model.classes) / len(model.classes)
    yield "balanced accuracy", rows.groupby("label")["right"].mean().mean()
    for (label, source), part in rows.groupby(["label", "source"]):
        yield f"{label}, {source} ({len(part)})", part["right"].mean()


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
        columns[run.name] = dict(figures(slicewise.load(run), away))
    table = pd.DataFrame(columns)
    print(table.assign(mean=table.mean(axis=1), sd=table.std(axis=1)).round(3).to_string())


if __name__ == "__main__":
    from jsonargparse import auto_cli

    auto_cli(main)
