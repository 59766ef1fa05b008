"""Made-up results for the tests."""

import numpy as np
import pandas as pd

from slicewise.evaluation.results import Results


def predictions(classes=("normal", "tumour"), patients=40, cases_each=1, folds=1, repeats=0, skill=1.5, seed=0):
    """Every seed tests the same cases in the same folds, with other scores."""
    number = np.arange(patients * cases_each)
    patient = number // cases_each
    truth = np.minimum(patient % (len(classes) + 1), len(classes) - 1)
    if repeats:
        tested = [np.random.default_rng(fold).permutation(patients)[: patients // 3] for fold in range(repeats)]
    else:
        tested = np.array_split(np.arange(patients), folds)
    rng, frames = np.random.default_rng(seed), []
    for fold, chosen in enumerate(tested, 1):
        rows = number[np.isin(patient, chosen)]
        odds = np.exp(skill * (skill * np.eye(len(classes))[truth[rows]] + rng.normal(size=(len(rows), len(classes)))))
        probabilities = odds / odds.sum(1, keepdims=True)
        columns = {
            "case": [f"scan-x{row:04d}" for row in rows],
            "patient": [f"person-x{row:04d}" for row in patient[rows]],
            "fold": str(fold),
            "label": np.array(classes)[truth[rows]],
            "predicted": np.array(classes)[probabilities.argmax(1)],
        }
        frames.append(
            pd.DataFrame(columns | {f"p_{name}": p for name, p in zip(classes, probabilities.T, strict=True)})
        )
    return pd.concat(frames, ignore_index=True)


def results(frame, **fields):
    classes = [name[2:] for name in frame if name.startswith("p_")]
    cases = frame[["case", "patient", "label"]].drop_duplicates("case").assign(modalities="t1ce")
    cases["site"] = [("north", "south")[int(patient[-1]) % 2] for patient in cases["patient"]]
    defaults = {
        "title": "Screening",
        "classes": classes,
        "positive": classes[1] if len(classes) == 2 else None,
        "synthetic": False,
        "predictions": frame,
        "cases": cases,
    }
    return Results(**defaults | fields)
