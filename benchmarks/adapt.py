"""What `slicewise adapt` gains: learn from a few of a cohort's patients, drawn several times, and score the others.

python -m benchmarks.adapt RUN DATA/away-halves
"""

from pathlib import Path

import numpy as np
import pandas as pd
from jsonargparse import auto_cli

from benchmarks.away import answers, figures, opened
from slicewise.cohorts.cohort import Case
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.training.adapting import FEWEST_PATIENTS, why_head_is_kept
from slicewise.training.refitting import refitted


def drawn(cohort: PreparedCohort, size: int, seed: int) -> list[Case]:
    """Whole patients at random, as many as fit in `size` cases."""
    part: list[Case] = []
    for patient in np.random.default_rng(seed).permutation(sorted({cohort.audit.groups[c.id] for c in cohort.cases})):
        own = [case for case in cohort.cases if cohort.audit.groups[case.id] == patient]
        part += own if len(part) + len(own) <= size else []
    return part


def main(run: Path, data: Path, cases: int = 20, draws: int = 10, heads: tuple[bool, ...] = (False, True)) -> None:
    """Print the mean and SD over the draws.

    Args:
        run: A network's run, or its model.
        data: A labelled cohort from elsewhere.
        cases: How many the model learns from.
        draws: How many times they are drawn. A draw with too few patients of a class is counted and left out.
        heads: Whether to refit the head, for each way that is to be measured.
    """
    model, cohort = opened(run, data)
    parts = [
        part
        for part in (drawn(cohort, cases, seed) for seed in range(draws))
        if all(len({case.patient for case in part if case.label == name}) >= FEWEST_PATIENTS for name in model.classes)
    ]
    print(f"{len(parts)} of {draws} draws have enough patients of each class.")
    rests = [[case for case in cohort.cases if case not in part] for part in parts]
    before = answers(model, cohort, cohort.cases)
    found = {"before": [before.loc[[case.id for case in rest]] for rest in rests]}
    for head in heads:
        if head and (kept := why_head_is_kept(model, parts[0])):
            print(f"The head is kept, because {kept}.")
            continue
        models = refitted(model, cohort, parts, head)
        found["head too" if head else "calibration"] = list(map(answers, models, [cohort] * len(parts), rests))
    tables = {name: pd.DataFrame([figures(rows, model.classes) for rows in each]) for name, each in found.items()}
    print(pd.concat({name: each.agg(["mean", "std"]).T for name, each in tables.items()}, axis=1).round(3).to_string())


if __name__ == "__main__":
    auto_cli(main)
