"""A run's report, its shareable copy, and its figures and tables as files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib.figure import Figure

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.examples import examples, outline_examples
from slicewise.evaluation.figures import embedding, flow, performance, style, training
from slicewise.evaluation.pages import write_page
from slicewise.evaluation.results import Results
from slicewise.evaluation.run_tables import run_tables
from slicewise.evaluation.summary import gain, threshold, unfamiliar_scans

# The shareable copy names no group or fold of fewer patients.
LEAST_SHARED_PATIENTS = 5
FIGURES_WITH_SCANS = {"reconstructions"}


def write_report(results: Results, metrics: Mapping[str, Any], folder: Path, review: str) -> None:
    """Write report.html, report-shareable.html, figures/ and tables/. The first links to any `review` page."""
    answers = Answers.from_frame(results.predictions, results.classes) if metrics["by_case"] else None
    figures = {}
    with style.house_style():
        for name, figure in _figures(results, metrics, answers):
            figures[name] = style.as_svg(figure, results.synthetic)
            style.save(figure, figures[name], folder / "figures", name)
    tables = run_tables(results, metrics)
    if "Cohort" in results.sections.get("report.html", ()):
        tables.pop("cohort", None)
    for name, table in tables.items():
        saved = table.marked("SYNTHETIC") if results.synthetic else table
        for suffix in ("csv", "tex"):
            saved.save(folder / "tables" / f"{name}.{suffix}")

    common = {"title": results.title, "synthetic": results.synthetic, "metrics": metrics, "methods": results.methods}
    common |= {"unit": "patient" if results.patients_known else "case", "unfamiliar": unfamiliar_scans(metrics)}
    common |= {"threshold": threshold(metrics), "gain": gain(metrics)}
    # The shareable page is never handed a scan or an ID, so that no edit of the template can leak one.
    write_page(
        "report.html",
        folder / "report-shareable.html",
        **common,
        least_patients=LEAST_SHARED_PATIENTS,
        kept=results.sections.get("report-shareable.html", {}),
        figures={name: svg for name, svg in figures.items() if name not in FIGURES_WITH_SCANS},
        tables=run_tables(results, metrics, LEAST_SHARED_PATIENTS),
        findings=[{"severity": finding.severity, "summary": finding.summary} for finding in results.findings],
        exclusions={},
        unfamiliar_cases={},
        examples={},
        outline_examples={},
    )
    write_page(
        "report.html",
        folder / "report.html",
        **common,
        least_patients=0,
        kept=results.sections.get("report.html", {}),
        figures=figures,
        tables=tables,
        findings=results.findings,
        exclusions=_by_reason(results.exclusions),
        unfamiliar_cases=_by_reason(results.unfamiliar or {}),
        examples=examples(results, answers) if answers else {},
        outline_examples=outline_examples(results),
        has_evidence=results.has_evidence,
        review=review,
    )


def review_link(run: Path, folder: Path) -> str:
    """The address of the run's review page from a page in that folder, or "" if it has none."""
    page = run.resolve() / "review.html"
    return quote(page.relative_to(folder.resolve(), walk_up=True).as_posix()) if page.is_file() else ""


def _by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    cases = defaultdict(list)
    for case, reason in reasons.items():
        cases[reason].append(case)
    return cases


def _figures(results: Results, metrics: Mapping[str, Any], answers: Answers | None) -> Iterator[tuple[str, Figure]]:
    """Each plot that the run has the material for."""
    if answers:
        if len(set(answers.truth)) > 1:
            yield "roc", performance.roc(answers, results.positive)
            yield "calibration", performance.calibration(answers, results.positive)
            curves, order = performance.by_class(answers, results.positive), answers.classes
            if results.alone and results.positive:
                alone = {part.title(): Answers.from_frame(rows, order) for part, rows in results.alone.items()}
                curves = {name: (each, results.positive) for name, each in (alone | {"Both": answers}).items()}
                order = ("Covariates", "Both", "Images")
                yield "added_value", performance.roc_curves(curves, order)
            yield "decision_curve", performance.decision_curves(curves, order)
        yield "confusion", performance.confusion(answers)
        yield "flow", flow.flow(results, metrics)
    if results.curves is not None and len(results.curves):
        yield "learning_curves", training.learning_curves(results.curves)
    if results.reconstructions is not None and len(results.reconstructions[0]):
        yield "reconstructions", training.reconstructions(*results.reconstructions)
    if figure := embedding.tsne(results.embeddings, results.classes):
        yield "tsne", figure
    if results.importances is not None and len(results.importances):
        yield "importances", training.importances(results.importances)
