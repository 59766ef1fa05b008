"""A paper's first table: the cohort by class, and by part of the split."""

from collections.abc import Mapping, Sequence
from math import floor, log10

import pandas as pd

from slicewise.cohorts.names import patient_key
from slicewise.evaluation.results import Results, other_column
from slicewise.evaluation.subgroups import measurements, subgroups
from slicewise.evaluation.table import Row, Table
from slicewise.evaluation.wording import UNDEFINED, Cell

# Described wherever the cohort has them. Any other column has to be asked for, as it may hold names or notes.
USUAL_COLUMNS = ("age", "sex", "gender", "site")


def described_columns(results: Results) -> list[str]:
    """Those of the cohort that the table describes."""
    names = dict.fromkeys([*USUAL_COLUMNS, *map(other_column, results.details.get("covariates", ())), *results.by])
    return [name for name in names if name in results.cases and name not in ("case", "patient")]


def characteristics(results: Results, parts: Mapping[str, Sequence[str]], least_patients: int) -> Table:
    """The table, with a column for each of those parts' cases. It names no group of fewer patients."""
    cases = results.included
    labels, patients = cases["label"], cases["patient"].map(patient_key)
    columns = [("All", labels.notna()), *((name, labels == name) for name in results.classes)]
    columns += [("Class not recorded", labels == ""), *((name, cases["case"].isin(ids)) for name, ids in parts.items())]
    columns = [(name, mask) for name, mask in columns if mask.any() and not (name in parts and mask.all())]

    def counts(group: pd.Series) -> list[Cell]:
        return [Cell(str((group & mask).sum()), f"({group[mask].mean():.0%})") for _, mask in columns]

    def quartiles(values: pd.Series, digits: int) -> Cell:
        low, median, high = (f"{value:.{digits}f}" for value in values.quantile([0.25, 0.5, 0.75]))
        enough = patients[values.index].nunique() >= max(1, least_patients)
        return Cell(median, f"({low} to {high})") if enough else Cell(UNDEFINED)

    rows: list[Row] = [["Cases", *(int(mask.sum()) for _, mask in columns)]]
    rows += [["Patients", *(patients[mask].nunique() for _, mask in columns)]] * results.patients_known
    for column in described_columns(results):
        groups = {name: pd.Series(mask) for name, mask in subgroups(cases[column]).items()}
        if (values := measurements(cases[column])) is not None:
            digits = max(0, 2 - floor(log10(values[values != 0].abs().median())))
            rows.append([f"{column}, median (IQR)", *(quartiles(values[mask].dropna(), digits) for _, mask in columns)])
            groups = {name: mask for name, mask in groups.items() if values[mask].isna().all()}
        rows += [
            [f"{column}: {name}", *counts(mask)]
            for name, mask in groups.items()
            if patients[mask].nunique() >= least_patients
        ]
    caption = "The cases used: their number (share of the column), or the median (first to third quartile)."
    return Table(caption, ["Characteristic", *(name for name, _ in columns)], rows if results.classes else [])
