"""Another tool's predictions or a radiologist's readings: a table that is joined to a run's test cases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from slicewise.cohorts.covariates import is_missing, number
from slicewise.cohorts.labels import EXCLUDE
from slicewise.cohorts.layouts.manifest import PATIENT_COLUMNS
from slicewise.cohorts.names import abridged, counted, id_key, label_key, tally
from slicewise.cohorts.tables import read_rows
from slicewise.errors import InputError
from slicewise.evaluation.runs import Run
from slicewise.imaging.readers import stem

CASE_COLUMNS = ("case", "case_id", "id", "file", "filename", "image", *PATIENT_COLUMNS)
CLASS_COLUMNS = ("predicted", "prediction", "reading")
SCORE_COLUMNS = ("probability", "prob", "score")


@dataclass(frozen=True)
class TableReader:
    """Reads tables against a `run`, whose labels are the truth.

    `spellings` has the class, or `EXCLUDE`, for each `label_key`. The rest are the flags of `compare`.
    """

    run: Run
    spellings: Mapping[str, str]
    column: Sequence[str]
    case_column: str | None
    threshold: float | None

    def read(self, path: Path, name: str) -> list[Run]:
        """One for each column that is asked for, else one of the table's usual columns."""
        classes, positive = self.run.answers.classes, self.run.positive
        keys = [self.case_column] if self.case_column else CASE_COLUMNS
        table = read_rows(path, expect=[*keys, *self.column, *CLASS_COLUMNS, *SCORE_COLUMNS, "p_*"])
        present, columns = f"Its columns are: {abridged(table.columns, 20)}.", {label_key(n): n for n in table.columns}

        def find(*names: str) -> list[str]:
            return [columns[label_key(name)] for name in names if label_key(name) in columns]

        if not (key := next(iter(find(*keys)), None)):
            raise InputError(f"{path} has no column `{keys[0]}`. Name that of the IDs with --case_column. {present}")
        rows = self._joined(path, table.rows, key)
        if absent := [each for each in self.column if not find(each)]:
            raise InputError(f"--column names '{absent[0]}', which {path} does not have. {present}")
        scores = [each for label in classes for each in find(f"p_{label}")]
        if positive:
            scores = find(f"p_{positive}") or find(*SCORE_COLUMNS)
        called, others = find(*CLASS_COLUMNS), [each for each in table.columns if each != key]
        if self.column or (len(others) == 1 and not scores):
            chosen = {f"{name}: {each}" if self.column else name: each for each in find(*self.column) or others}
            return [self._one_column(path, title, rows, each) for title, each in chosen.items()]
        if not called + scores or called[1:] or len(scores) not in (0, 1 if positive else len(classes)):
            usual = abridged(f"`p_{each}`" for each in ([positive] if positive else classes))
            raise InputError(f"{path} needs one `predicted` column, or {usual}. Name another with --column. {present}")
        return [self._answers(path, name, rows, called, scores)]

    def _joined(self, path: Path, rows: Mapping[int, dict[str, str]], key: str) -> dict[str, dict[int, dict[str, str]]]:
        """Each test case's rows by line. Those of no test case are under ""."""
        answers, meant = self.run.answers, defaultdict(set)
        for case, patient in zip(answers.case.tolist(), answers.patient.tolist(), strict=True):
            meant[id_key(patient if key in PATIENT_COLUMNS else case)].add(case)
        exact, written = set(answers.case.tolist()), {row[key] for row in rows.values()}
        joined: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
        for line, row in rows.items():
            if row[key] in exact and key not in PATIENT_COLUMNS:
                cases = {row[key]}
            else:
                cases = meant.get(id_key(row[key])) or meant.get(id_key(stem(Path(row[key].replace("\\", "/")))), set())
                # Where a table has both `1` and `01`, they are two cases.
                cases = cases - written if key not in PATIENT_COLUMNS else cases
            if len(cases) > 1:
                raise InputError(
                    f"{path}, line {line}: '{row[key]}' could be any of the cases {abridged(sorted(cases), 4)}. "
                    "Give each row its case's ID, in a column `case`."
                )
            joined[min(cases, default="")][line] = row
        return joined

    def _one_column(self, path: Path, name: str, rows: Mapping[str, dict[int, dict[str, str]]], column: str) -> Run:
        cells = {row[column] for case, own in rows.items() for row in own.values() if case}
        cells = {cell for cell in cells if not is_missing(cell)}
        unknown = {cell for cell in cells if label_key(cell) not in self.spellings}
        # Two numbers are more likely codes, and either could be the positive one.
        scored = unknown and None not in map(_score, unknown) and (len(cells) > 2 or self.threshold is not None)
        return self._answers(path, name, rows, *(([], [column]) if scored and self.run.positive else ([column], [])))

    def _answers(
        self, path: Path, name: str, rows: Mapping[str, dict[int, dict[str, str]]], called: list[str], scores: list[str]
    ) -> Run:
        """From at most one column of classes, and the positive class's score or every class's."""
        answers, found, unknown = self.run.answers, dict[str, list[float]](), []
        for case, line, row in ((case, *each) for case, own in rows.items() if case for each in own.items()):
            classes = [self.spellings.get(label_key(row[column])) for column in called]
            values: list[Any] = [_score(row[column]) for column in scores]
            if None in values:
                raise InputError(f"{path}, line {line}: `{scores[values.index(None)]}` is not a number. Correct it.")
            if classes == [None] and not is_missing(row[called[0]]):
                unknown.append(row[called[0]])
            answer = [answers.classes.index(each) if each in answers.classes else np.nan for each in classes] + values
            if not np.isnan(answer).any() and found.setdefault(case, answer) != answer:
                raise InputError(f"{path}, lines {abridged(rows[case])}: case {case} has different answers. Keep one.")
        if unknown:
            example = ", ".join(f"{each}: [LABEL]" for each in (*answers.classes, EXCLUDE))
            raise InputError(
                f"{path}: `{called[0]}` holds {tally(unknown)}, but the classes are {abridged(answers.classes)}. "
                f"Say which is which, and which are no answer: --classes '{{{example}}}'."
            )
        if not found:
            raise InputError(
                f"{path} has an answer for none of the test cases, such as {abridged(answers.case, 3)}. "
                f"Check its IDs, and fill in or remove any empty column of {abridged(called + scores)}."
            )
        first = np.unique(answers.case, return_index=True)[1]
        answers = answers.where(first[np.isin(answers.case[first], list(found))])
        matrix = np.array([found[case] for case in answers.case.tolist()])
        given, cut = matrix[:, len(called) :], 0.5 if self.threshold is None else self.threshold
        if called and len(scores) == 1:
            _require_rising(path, called[0], scores[0], answers.classes[1], matrix)
        note = f"{name}: read from {' and '.join(f'`{column}`' for column in called + scores)}."
        if called and not (len(scores) == 1 and self.threshold is not None):
            predicted = matrix[:, 0].astype(int)
        elif len(scores) > 1:
            predicted = given.argmax(1)
        elif self.threshold is None and not 0 <= given.min() <= given.max() <= 1:
            raise InputError(
                f"{path}: `{scores[0]}` runs from {given.min():g} to {given.max():g}, so it is no probability. "
                f"Give the lowest score that means {self.run.positive} with --threshold, or name codes with --classes."
            )
        elif not (0 <= min(given.min(), cut) <= max(given.max(), cut) <= 1 or given.min() < cut <= given.max()):
            raise InputError(
                f"{path}: `{scores[0]}` runs from {given.min():g} to {given.max():g}, so --threshold {cut:g} calls "
                "every case alike. Correct it, and compare columns that have different scales one at a time."
            )
        else:
            predicted = (given[:, 0] >= cut).astype(int)
            note += f" A case is called '{self.run.positive}' from {cut:g}."
        if extra := len(rows.get("", ())):
            note += f" Passed over: {counted(extra, 'row')} of no test case."
        # Only the order of these counts, so a rating will do.
        probabilities = np.hstack([-given, given]) if len(scores) == 1 else given
        probabilities = probabilities if scores else np.eye(len(answers.classes))[predicted]
        answers = replace(answers, fold=np.full(len(predicted), "1"), predicted=predicted, probabilities=probabilities)
        return replace(self.run, name=name, answers=answers, from_table=True, scored=bool(scores), note=note)


def _require_rising(path: Path, called: str, score: str, positive: str, matrix: np.ndarray) -> None:
    """Refuse a score that is the confidence in whichever class was called. `matrix` has each case's call and score."""
    low, high = (matrix[matrix[:, 0] == index, 1] for index in (0, 1))
    if len(low) and len(high) and np.mean(low[:, None] > high) > 0.1:
        raise InputError(
            f"{path}: `{score}` is often higher where `{called}` is not {positive} than where it is, so it is no score "
            f"for {positive}. Give that class's probability, or read one column alone, as with --column {called}."
        )


def _score(cell: str) -> float | None:
    """Like `number`, with `45%` as 0.45."""
    value = number(cell.removesuffix("%"))
    return value / 100 if value and cell.endswith("%") else value
