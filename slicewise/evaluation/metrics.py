"""The content of metrics.json."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from slicewise.cohorts.names import natural_order
from slicewise.evaluation.answers import Answers
from slicewise.evaluation.calibration import calibration_line
from slicewise.evaluation.decision_curve import net_benefit
from slicewise.evaluation.intervals import DRAWS, LEVEL, estimates, paired_differences
from slicewise.evaluation.overlap import outline_figures
from slicewise.evaluation.results import Results
from slicewise.evaluation.scoring import MIRRORED, Key, point_values, worst_brier
from slicewise.evaluation.subgroups import subgroups

# A case's own reason may hold paths and IDs, so the flow diagram has these. The first that matches counts.
EXCLUSION_REASONS = {
    r"it has no label$": "No label",
    r"its label '.*' is left out$": "A label outside the classes",
    r"it has no .* image$": "No image of the modalities used",
    r"not scored: |the model was trained on": "Patient or scan also used in training",
    r"the review ": "Unusable or mislabelled on review",
    r"its class has too few": "A class with too few patients",
    "": "Scan or mask failed the checks",
}
BELOW_CHANCE = (
    "The covariates alone scored below chance, as useless ones can in a small cohort. That inflates the gain, so judge "
    "the images by whether the AUC of both lies above 0.5."
)


def measure(results: Results) -> dict[str, Any]:
    """All of a run's figures. `by_case` and `by_patient` are None where there is nothing to score."""
    unit = "patients" if results.patients_known else "cases"
    metrics: dict[str, Any] = {
        "title": results.title,
        "synthetic": bool(results.synthetic),
        "classes": list(results.classes),
        "positive": results.positive,
        "labels": results.labels,
        "patients_known": results.patients_known,
        "unfamiliar": None,
        "notices": list(results.notices),
        "intervals": {"level": LEVEL, "method": f"Bayesian bootstrap over {unit}", "draws": DRAWS},
        "excluded": len(results.exclusions),
        "exclusion_reasons": Counter(
            next(name for pattern, name in EXCLUSION_REASONS.items() if re.match(pattern, reason))
            for reason in results.exclusions.values()
        ),
        "calibration": {},
        "decision_curve": {},
        **{"by_case": None, "by_patient": None, "by_column": {}, "by_fold": {}, "over_folds": {}},
        "localisation": results.localisation.figures() if results.localisation else {},
        "outlines": None if results.outlines is None else outline_figures(results.outlines),
    }
    if len(results.predictions):
        answers = Answers.from_frame(results.predictions, results.classes)
        alone = {part: Answers.from_frame(rows, results.classes) for part, rows in results.alone.items()}
        metrics["by_case"] = figures(answers, results.positive)
        for name in [results.positive] if results.positive else results.classes:
            metrics["calibration"][name] = calibration_line(answers, name)
            curves = net_benefit(answers, name) | {part: net_benefit(own, name)["model"] for part, own in alone.items()}
            metrics["decision_curve"][name] = {key: each.round(6) for key, each in curves.items()}
        if alone:
            metrics["added_value"] = _added_value(alone | {"both": answers}, results.positive)
            area = metrics["added_value"]["covariates"]["auc"]["value"]
            metrics["notices"] += [BELOW_CHANCE] * (area is not None and area < 0.5)
        if results.patients_known:
            metrics["by_patient"] = _by_patient(answers, metrics["by_case"], results.positive)
        if results.unfamiliar is not None:
            reasons = dict(Counter(results.unfamiliar.values()).most_common())
            metrics["unfamiliar"] = {"cases": len(results.unfamiliar), "reasons": reasons}
        metrics["by_fold"] = by_fold(answers, results.positive)
        metrics["over_folds"] = over_folds(metrics["by_fold"], results.positive)
        cases = results.cases.set_index(results.cases["case"].astype(str)).reindex(answers.case).reset_index(drop=True)
        for column in (name if name in cases else name.strip().lower() for name in results.by):
            if column in cases:
                groups = subgroups(cases[column]).items()
                metrics["by_column"][column] = {
                    name: figures(answers.where(rows), results.positive) for name, rows in groups
                }
            else:
                metrics["notices"].append(f"The cohort has no column '{column}' to break the figures down by.")
    return metrics | {name: value for name, value in results.details.items() if name not in metrics}


def headline_keys(positive: str | None) -> dict[str, Key]:
    """The metrics of a whole run. Sensitivity and its kin are among them only where one class is positive."""
    overall: dict[str, Key] = {name: (name, None) for name in ("auc", "accuracy", "balanced_accuracy")}
    of_positive = {name: (name, positive) for name in MIRRORED if positive is not None and name != "auc"}
    return overall | of_positive | {"brier": ("brier", None)}


def headline[T](values: Mapping[Key, T], positive: str | None) -> dict[str, T]:
    """Those metrics' values, by name."""
    return {name: values[key] for name, key in headline_keys(positive).items()}


def figures(answers: Answers, positive: str | None) -> dict[str, Any]:
    """Counts, metrics with intervals, per-class figures, the confusion matrix and the baseline."""
    values, confusion = estimates(answers), answers.confusion
    sizes = confusion.sum(1)
    return {
        **_counts(answers),
        **headline(values, positive),
        "per_class": {
            name: {"cases": round(size), **{metric: values[metric, name] for metric in MIRRORED}}
            for name, size in zip(answers.classes, sizes.tolist(), strict=True)
        },
        "confusion": confusion.round(9).tolist(),
        "baseline": _baseline(answers.classes, sizes.round(), positive),
    }


def by_fold(answers: Answers, positive: str | None) -> dict[str, dict[str, Any]]:
    """Each fold's counts and plain values."""
    folds = {}
    for name in sorted(set(answers.fold.tolist()), key=natural_order):
        fold = answers.where(answers.fold == name)
        values = headline(point_values(fold), positive)
        folds[name] = _counts(fold) | {metric: _number(value) for metric, value in values.items()}
    return folds


def over_folds(folds: Mapping[str, Mapping[str, Any]], positive: str | None) -> dict[str, dict[str, Any]]:
    """Each metric's mean and sample SD over the folds that define it. Empty for a single split."""
    if len(folds) < 2:
        return {}
    table = pd.DataFrame(folds.values())[list(headline_keys(positive))].astype(float)
    return {
        name: {"mean": _number(values.mean()), "sd": _number(values.std()), "folds": int(values.count())}
        for name, values in table.items()
    }


def _added_value(answers: Mapping[str, Answers], positive: str | None) -> dict[str, Any]:
    """The figures of the `covariates`, the `images` and `both`, and the paired `gain` of the last over the first."""
    found = {part: estimates(each) for part, each in answers.items()}
    found["gain"] = paired_differences(answers["both"], answers["covariates"])
    return {part: headline(values, positive) for part, values in found.items()}


def _by_patient(answers: Answers, by_case: dict[str, Any], positive: str | None) -> dict[str, Any] | None:
    if by_case["cases"] == by_case["patients"]:
        return by_case | {"left_out": 0}
    patients = answers.of_patients()
    if len(set(patients.truth)) < min(2, len(set(answers.truth))):
        return None
    return figures(patients, positive) | {"left_out": answers.patients - patients.patients}


def _baseline(classes: tuple[str, ...], sizes: np.ndarray, positive: str | None) -> dict[str, Any]:
    """The figures of a model that always names the commonest test class, with the classes' shares as probabilities."""
    shares, majority = sizes / sizes.sum(), classes[sizes.argmax()]
    present = np.count_nonzero(sizes)
    baseline = {
        "class": majority,
        "auc": 0.5 if present > 1 else None,
        "accuracy": float(shares.max()),
        "balanced_accuracy": 1 / int(present) if present > 1 else None,
        "brier": float(1 - shares @ shares) * worst_brier(len(classes)) / 2,
    }
    if positive is None:
        return baseline
    right, wrong, value = ("sensitivity", "specificity", "ppv")
    if majority != positive:
        right, wrong, value = wrong, right, "npv"
    return baseline | {
        "ppv": None,
        "npv": None,
        right: 1.0,
        wrong: 0.0 if present > 1 else None,
        value: shares.max().item(),
    }


def _counts(answers: Answers) -> dict[str, Any]:
    return {"cases": len(set(answers.case)), "patients": answers.patients, "predictions": len(answers.case)}


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 12)
