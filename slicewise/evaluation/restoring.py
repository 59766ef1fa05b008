"""A finished run's results, from its files and what is left of its cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slicewise.cohorts.checks.findings import Finding
from slicewise.cohorts.demo import demo_cohort
from slicewise.cohorts.layouts import open_cohort
from slicewise.cohorts.names import abridged, column_key, counted
from slicewise.cohorts.tables import read_table
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.evaluation.metrics import measure
from slicewise.evaluation.pages import read_sections
from slicewise.evaluation.results import Results, other_column
from slicewise.evaluation.runs import ALONE, RESTORE, read_data_settings, read_json, read_metrics, read_predictions
from slicewise.evaluation.writing import CONTEXT, DRAWN_SECTIONS, PAGES, with_splits

# What only the first scoring could measure.
KEPT_METRICS = ("excluded", "exclusion_reasons", "unfamiliar", "localisation", "outlines", "added_value", "notices")
NOT_RECORDED = {"Data checks": "<p>This run kept no record of them. Run <code>slicewise check</code>.</p>"}


def restore(run: Path, by: Sequence[str], cohort: Path | None) -> tuple[Results, dict[str, Any]]:
    """The results and their figures, broken down `by` more columns of the run's cohort, or of this one."""
    old = read_metrics(run)
    predictions, _ = read_predictions(run / "predictions.csv", old["classes"])
    context = read_json(run / CONTEXT, "cases", "findings", "sections") or _earlier_context(run, predictions)
    context |= {"cases": pd.DataFrame(context["cases"]), "findings": [Finding(**each) for each in context["findings"]]}
    files = {part: run / name for part, name in ALONE.items() if "added_value" in old}
    context["alone"] = {part: read_predictions(file, old["classes"])[0] for part, file in files.items()}
    shared = ("title", "classes", "positive", "synthetic", "patients_known", "labels", "notices")
    results = Results(predictions=predictions, details=old, **{name: old[name] for name in shared}, **context)

    asked = [other_column(column_key(name)) for name in by]
    cases, fault = _with_columns(results.cases, run, cohort, asked)
    if unknown := [name for name in asked if name not in cases]:
        known = abridged(cases.columns.drop(["case", "patient", "label"]), 30) or "none"
        raise InputError(f"--by names '{by[asked.index(unknown[0])]}', but the other columns are: {known}. {fault}")
    if fault:
        say(f"{fault} Until then, only the columns that the run recorded are described.")
    if "Cases to look at" not in results.sections.get(PAGES[0], ()):
        say("The run kept no pictures of cases and no plots of its training, and they cannot be drawn from its tables.")
    columns = [name for name in dict.fromkeys([*old["by_column"], *asked]) if name in cases]
    results = with_splits(replace(results, cases=cases, by=columns), run)

    new = measure(results)
    now, then = ([each["by_case"][name]["value"] or 0 for name in ("accuracy", "brier")] for each in (new, old))
    if new["by_case"]["predictions"] != old["by_case"]["predictions"] or not np.allclose(now, then, 0, 1e-4):
        raise InputError(f"{run / 'predictions.csv'} no longer gives the figures in metrics.json. {RESTORE}")
    kept = {name: old[name] for name in KEPT_METRICS if name in old}
    kept.setdefault("exclusion_reasons", {"Reasons not recorded": old["excluded"]} if old["excluded"] else {})
    return results, new | kept | {"by_column": old["by_column"] | new["by_column"]}


def _earlier_context(run: Path, predictions: pd.DataFrame) -> dict[str, Any]:
    """Before context.json, the pages were the only record of the checks, exclusions and methods."""
    tables = [read_table(run / name) for name in ("validation.csv", "splits.csv") if (run / name).is_file()]
    cases = pd.concat([predictions, *tables])[["case", "patient", "label"]].drop_duplicates("case").fillna("")
    wanted, sections = (*DRAWN_SECTIONS, "Cohort", "Data checks", "Methods"), {}
    for page in PAGES:
        sections[page] = NOT_RECORDED | {key: html for key, html in read_sections(run / page).items() if key in wanted}
    if "Methods" not in sections[PAGES[0]]:
        say("The run is of an earlier release and has no report, so its data checks and methods are not known.")
    return {"cases": cases.to_dict("list"), "findings": [], "sections": sections}


def _with_columns(cases: pd.DataFrame, run: Path, root: Path | None, asked: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The cases with the cohort's other columns, and why those could not be read, if so.

    A column that the run recorded stays as it was, unless it is `asked` for.
    """
    data = read_data_settings(run)
    try:
        path = root or Path(data.get("root") or demo_cohort(data.get("demo", "tumours")))
        cohort = open_cohort(path, label_column=data.get("label_column"))
        now = pd.DataFrame([case.columns for case in cohort.cases], [case.id for case in cohort.cases]).fillna("")
        if lost := [name for name in cases["case"] if name not in now.index]:
            raise InputError(f"{path} lacks {counted(len(lost), 'case')} of the run: {abridged(lost, 4)}.")
    except InputError as error:
        if root:
            raise
        return cases, f"The run's cohort cannot be read. {error} Say where it is with --data."
    now = now.loc[cases["case"]].set_axis(cases.index).rename(columns=other_column)
    for name in asked:
        if name in now and name in cases and (changed := int((now[name] != cases[name]).sum())):
            say(f"`{name}` has changed since the run for {counted(changed, 'case')}. Its present values are used.")
    return cases.assign(**{name: now[name] for name in now if name in asked or name not in cases}), ""
