"""A run's results, as the files of its folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from slicewise.atomic import replacing
from slicewise.cohorts.tables import read_table, write_table
from slicewise.evaluation.characteristics import described_columns
from slicewise.evaluation.metrics import measure
from slicewise.evaluation.results import Results
from slicewise.evaluation.runs import ALONE
from slicewise.evaluation.subgroups import MAX_NUMBERS

CONTEXT, PAGES = "context.json", ("report.html", "report-shareable.html")
# The pages' sections that take the scans or the model to draw.
DRAWN_SECTIONS = ("Outlines", "Cases to look at", "What the model learned")


def write_results(results: Results, folder: Path, report: bool = True) -> dict[str, Any]:
    """Write predictions.csv, any outlines.csv, context.json and metrics.json, and return the content of the last.

    Args:
        results: What to write.
        folder: The run's folder.
        report: Also write report.html, report-shareable.html, figures/ and tables/.
    """
    # The dearest file goes first, so that a fault further on cannot cost it.
    write_table(results.predictions, folder / "predictions.csv")
    for part, rows in results.alone.items():
        write_table(rows, folder / ALONE[part])
    if results.outlines is not None:
        write_table(results.outlines, folder / "outlines.csv")
    metrics, sections = write_json(measure(results), folder / "metrics.json"), {}
    if report:
        from slicewise.evaluation.pages import read_sections
        from slicewise.evaluation.report import review_link, write_report

        write_report(with_splits(results, folder), metrics, folder, review_link(folder, folder))
        sections = {
            page: {heading: html for heading, html in read_sections(folder / page).items() if heading in DRAWN_SECTIONS}
            for page in PAGES
        }
    write_context(replace(results, sections=sections), folder)
    return metrics


def with_splits(results: Results, run: Path) -> Results:
    """With the `splits` that the run wrote as it began."""
    return replace(results, splits=read_table(path)) if (path := run / "splits.csv").is_file() else results


def write_context(results: Results, folder: Path) -> None:
    """Write the fields of `Results` that a later report could get from no other file."""
    needed, cases = ["case", "patient", "label", *described_columns(results)], results.cases
    # Any other column whose values hardly repeat may hold names or notes, and stays in the cohort.
    columns = [name for name in cases if name in needed or cases[name].nunique() <= min(MAX_NUMBERS, len(cases) // 4)]
    context = {name: getattr(results, name) for name in ("methods", "exclusions", "unfamiliar", "sections")}
    context |= {"findings": list(map(vars, results.findings)), "cases": cases[columns].to_dict("list")}
    write_json(context, folder / CONTEXT)


def write_json(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Write a file, and return what reading it would."""
    # The round trip turns NumPy's numbers into Python's, and NaN, which JSON lacks, into null.
    content = json.loads(json.dumps(content, default=_plain), parse_constant=lambda _: None)
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    return content


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
