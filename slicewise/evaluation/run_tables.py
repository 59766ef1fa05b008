"""The tables of a run's report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from slicewise.cohorts.cohort import UNNAMED_MODALITY
from slicewise.cohorts.labels import EXCLUDE
from slicewise.cohorts.names import patient_key
from slicewise.evaluation.characteristics import characteristics
from slicewise.evaluation.metrics import headline_keys
from slicewise.evaluation.overlap import outline_table
from slicewise.evaluation.results import Results
from slicewise.evaluation.scoring import MIRRORED
from slicewise.evaluation.subgroups import subgroups
from slicewise.evaluation.summary import added_value_table, result_table
from slicewise.evaluation.table import Row, Table
from slicewise.evaluation.wording import NAMES, leading, number, with_interval


def run_tables(results: Results, metrics: Mapping[str, Any], least_patients: int = 0) -> dict[str, Table]:
    """Each table that has rows, by its file's stem.

    Args:
        results: The run.
        metrics: Its figures.
        least_patients: Leave out any group or fold with fewer patients, whose name may well be an ID.
    """
    tables = {"cohort": _cohort(results, list(metrics["by_column"]), least_patients)}
    tables["labels"] = _labels(results.labels, least_patients)
    parts = results.parts if len(metrics["by_fold"]) == 1 else {}
    tables["characteristics"] = characteristics(results, {k: rows["case"] for k, rows in parts.items()}, least_patients)
    if metrics.get("added_value"):
        tables["added_value"] = added_value_table(metrics)
    if metrics["by_case"]:
        tables["calibration"] = _calibration(metrics)
        tables["decision_curve"] = _decision_curve(metrics["decision_curve"])
        tables["result"] = result_table(metrics, tuple(headline_keys(results.positive)))
        tables["classes"] = _classes(metrics["by_case"]["per_class"])
        tables["groups"] = groups_table(metrics, least_patients)
        tables["folds"] = _folds(metrics, least_patients)
    if metrics["outlines"]:
        tables["outlines"] = outline_table(metrics["outlines"])
    scores = [[name.replace("_", " "), _plain(value)] for name, value in metrics["localisation"].items()]
    tables["localisation"] = Table("How well the heat maps agree with the masks.", ["Figure", "Value"], scores)
    return {name: table for name, table in tables.items() if table.rows}


def _labels(labels: Mapping[str, Mapping[str, int]], least_cases: int) -> Table:
    rows: list[Row] = [
        [label if count >= least_cases else "(a rare label)", "(left out)" if name == EXCLUDE else name, count]
        for name, counts in labels.items()
        for label, count in counts.items()
    ]
    return Table("The cohort's labels, and the class that each was given.", ["Label", "Class", "Cases"], rows)


def _classes(per_class: Mapping[str, Any]) -> Table:
    rows = [
        [name, figures["cases"], *(with_interval(metric, figures[metric]) for metric in MIRRORED)]
        for name, figures in per_class.items()
    ]
    header = ["Class", "Cases", *(NAMES[metric] for metric in MIRRORED)]
    return Table("Each class against the rest, with 95% intervals.", header, rows)


def _calibration(metrics: Mapping[str, Any]) -> Table:
    heading = "Threshold, mean over folds" if metrics["over_folds"] else "Threshold"
    cut = {} if metrics.get("threshold") is None else {heading: number("threshold", metrics["threshold"])}
    rows = [
        [name, *cut.values(), *(with_interval(term, line[term]) for term in ("intercept", "slope"))]
        for name, line in metrics["calibration"].items()
    ]
    caption = "Calibration, with 95% intervals. The ideal intercept is 0: below it, the probabilities are too high."
    caption += " The ideal slope is 1: below it, they are too extreme."
    return Table(caption, ["Class", *cut, "Calibration intercept", "Calibration slope"], rows)


def _decision_curve(curves: Mapping[str, Any]) -> Table:
    keys = [key for key in next(iter(curves.values())) if key != "threshold"]
    rows = [
        [name, f"{curve['threshold'][n]:.2f}", *(number("benefit", curve[key][n]) for key in keys)]
        for name, curve in curves.items()
        for n in range(9, 90, 10)
    ]
    header = ["Class", "Threshold", "Model", "Treat all", *(f"{key.title()} alone" for key in keys[2:])]
    return Table("Net benefit. That of treating nobody is 0.", header, rows)


def groups_table(metrics: Mapping[str, Any], least_patients: int = 0) -> Table:
    """The leading figures of each subgroup that has that many patients."""
    names = leading(metrics["positive"])
    rows = [
        [
            f"{column}: {group}",
            figures["cases"],
            *(with_interval(name, figures[name]) for name in names),
            number("accuracy", figures["baseline"]["accuracy"]),
        ]
        for column, groups in metrics["by_column"].items()
        for group, figures in groups.items()
        if figures["patients"] >= least_patients
    ]
    header = ["Group", "Cases", *(NAMES[name] for name in names), "Majority"]
    caption = "By group, with 95% intervals. Majority is the accuracy of always naming the group's commonest class."
    if metrics["positive"] is None:
        caption += " Means over classes take in those that the group has."
    return Table(caption, header, rows)


def _folds(metrics: Mapping[str, Any], least_patients: int) -> Table:
    names = list(metrics["over_folds"])
    rows = [
        [fold, figures["cases"], *(number(name, figures[name]) for name in names)]
        for fold, figures in metrics["by_fold"].items()
        if names and figures["patients"] >= least_patients
    ]
    return Table("Each fold's own test cases.", ["Fold", "Cases", *(NAMES[name] for name in names)], rows)


def _cohort(results: Results, columns: list[str], least_patients: int) -> Table:
    cases = results.included

    def row(name: str, part: pd.DataFrame) -> Row:
        by_class = [int((part["label"] == label).sum()) for label in results.classes]
        return [name, *[part["patient"].map(patient_key).nunique()] * results.patients_known, len(part), *by_class]

    rows = [row("All", cases)]
    if len(results.predictions) and len(tested := results.predictions.drop_duplicates("case")) < len(cases):
        rows.append(row("Tested", tested))
    for column in (name for name in dict.fromkeys(["modalities", "site", *columns]) if name in cases):
        if set(cases[column]) == {UNNAMED_MODALITY}:
            continue
        parts = {f"{column}: {group}": cases[mask] for group, mask in subgroups(cases[column]).items()}
        rows += [row(name, part) for name, part in parts.items() if part["patient"].nunique() >= least_patients]
    header = ["Group", *["Patients"] * results.patients_known, "Cases", *results.classes]
    # A run of an earlier release may not have recorded its training cases' classes.
    unknown = results.classes and "" in set(cases["label"])
    return Table("The cases used, and their classes.", header, [] if unknown else rows)


def _plain(value: float | None) -> str:
    return str(value) if isinstance(value, int) else number("auc", value)
