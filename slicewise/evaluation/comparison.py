"""Runs side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from slicewise.cohorts.names import abridged, counted
from slicewise.errors import InputError
from slicewise.evaluation.intervals import Estimate, estimates, paired_differences
from slicewise.evaluation.metrics import by_fold, headline, over_folds
from slicewise.evaluation.runs import Run
from slicewise.evaluation.scoring import Key
from slicewise.evaluation.table import Row, Table
from slicewise.evaluation.wording import NAMES, Cell, leading, with_interval, with_spread

UNPAIRED = "Pass --unpaired to list the runs with no differences"
NO_VALUE = Estimate(value=None, low=None, high=None)


@dataclass(frozen=True)
class Comparison:
    """Several runs' figures and, if `paired`, how each differs from the first.

    Raises:
        InputError: Runs that are to be paired did not test the same cases.
    """

    runs: Sequence[Run]
    paired: bool = True

    def __post_init__(self) -> None:
        for run in self.runs[1:] if self.paired else ():
            _require_same_test(self.runs[0], run)

    @property
    def synthetic(self) -> bool:
        """Whether any run is."""
        return any(run.synthetic for run in self.runs)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The leading metrics that every run has."""
        return leading(self.runs[0].positive if all(run.positive for run in self.runs) else None)

    @property
    def lede(self) -> str:
        """What is compared."""
        first = self.runs[0]
        if not self.paired:
            return f"{len(self.runs)} runs, not paired: their test cases and classes may differ."
        cases, patients = counted(len(set(first.answers.case)), "case"), counted(first.answers.patients, "patient")
        text = f"{len(self.runs)} runs on the same {cases}{f' of {patients}' if first.patients_known else ''}."
        return f"{text} The positive class is '{first.positive}'." if first.positive else text

    @property
    def notes(self) -> list[str]:
        """How each table was read, and which cases were left out."""
        return [run.note for run in self.runs if run.note]

    @cached_property
    def differences(self) -> dict[str, dict[str, Estimate]]:
        """Each later run's metrics less the first run's."""
        first, *later = self.runs
        return {run.name: _defined(paired_differences(run.answers, first.answers), run, first) for run in later}

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By heading. The first is the one for a paper: mean and SD over the folds, where runs have several."""
        names, several = [NAMES[metric] for metric in self.metrics], False
        spreads: list[Row] = []
        pooled: list[Row] = []
        for run in self.runs:
            label = f"{run.name} (synthetic)" if run.synthetic else run.name
            folds = by_fold(run.answers, run.positive)
            summary, values = over_folds(folds, run.positive), _defined(estimates(run.answers), run)
            several |= bool(summary)
            cells = [with_interval(metric, values[metric]) for metric in self.metrics]
            pooled.append([label, len(set(run.answers.case)), *cells])
            if summary:
                cells = [with_spread(metric, summary[metric]) for metric in self.metrics]
            spreads.append([label, len(folds), *(cell if summary else Cell(cell.text) for cell in cells)])
        several &= not any(run.from_table for run in self.runs)
        tables = {"Over folds": Table("Mean ± SD over folds.", ["Run", "Folds", *names], spreads)} if several else {}
        tables["Pooled"] = Table("All test predictions, with 95% intervals.", ["Run", "Cases", *names], pooled)
        if self.paired:
            rows: list[Row] = [
                [name, *(with_interval(metric, found[metric], difference=True) for metric in self.metrics)]
                for name, found in self.differences.items()
            ]
            caption = (
                f"Each run less '{self.runs[0].name}', with paired 95% intervals. All but AUC are in percentage points."
            )
            tables["Differences"] = Table(caption, ["Run", *names], rows)
        return tables

    def write_page(self, path: Path) -> None:
        """Write the tables and plots as one page, which holds no scan and no ID."""
        from slicewise.evaluation.figures import differences, performance, style
        from slicewise.evaluation.pages import write_page

        first, plots = self.runs[0], {}
        with style.house_style():
            if self.paired:
                plots["differences"] = differences.differences(self.differences, self.metrics, first.name)
            if curves := {run.name: (run.answers, run.positive) for run in self.runs if run.positive}:
                dots = [run.name for run in self.runs if not run.scored]
                plots["roc"] = performance.roc_curves(curves, tuple(run.name for run in self.runs), 4.6, dots)
            figures = {name: style.as_svg(figure, self.synthetic) for name, figure in plots.items()}
        content = {"lede": self.lede, "tables": self.tables, "figures": figures, "synthetic": self.synthetic}
        write_page("comparison.html", path, title="Comparison of runs", notes=self.notes, **content)


def on_common_cases(runs: Sequence[Run]) -> list[Run]:
    """Each run on the cases that all of them have."""
    if not (common := list(set.intersection(*(set(run.answers.case) for run in runs)))):
        raise InputError(f"{abridged(run.name for run in runs)} have no test case in common. {UNPAIRED}.")
    kept = []
    for run in runs:
        lost = len(set(run.answers.case)) - len(common)
        note = f"{run.note or run.name + ':'} Left out: {counted(lost, 'case')} that another lacks."
        shared = run.answers.where(np.isin(run.answers.case, common))
        kept.append(replace(run, answers=shared, note=note) if lost else run)
    return kept


def _defined(values: Mapping[Key, Estimate], *runs: Run) -> dict[str, Estimate]:
    """The headline figures. A table's scores need not be probabilities, and its classes alone have no ROC curve."""
    undefined = ["auc"] * (not all(run.scored for run in runs)) + ["brier"] * any(run.from_table for run in runs)
    return headline(values, runs[0].positive) | dict.fromkeys(undefined, NO_VALUE)


def _require_same_test(first: Run, other: Run) -> None:
    refusal = f"{first.name} and {other.name} cannot be paired"
    if (set(first.answers.classes), first.positive) != (set(other.answers.classes), other.positive):
        tasks = (
            abridged(run.answers.classes) + (f" (positive: {run.positive})" if run.positive else "")
            for run in (first, other)
        )
        raise InputError(f"{refusal}: their classes differ, {' against '.join(tasks)}. {UNPAIRED}.")
    ours, theirs = (
        {
            case: (patient, answers.classes[truth])
            for case, patient, truth in zip(answers.case, answers.patient, answers.truth, strict=True)
        }
        for answers in (first.answers, other.answers)
    )
    if alone := sorted(ours.keys() ^ theirs.keys()):
        cause = "their test cases differ. Only one of them tested"
        if first.from_table or other.from_table:
            cause = "a row or an answer is missing, or an ID is misspelt, for"
        raise InputError(
            f"{refusal}: {cause} {abridged(alone, 4)}. "
            f"{UNPAIRED}, or --common to compare them on the cases that they share."
        )
    if changed := sorted(case for case in ours if ours[case] != theirs[case]):
        raise InputError(f"{refusal}: the label or patient differs for {abridged(changed, 4)}. {UNPAIRED}.")
