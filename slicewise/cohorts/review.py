"""The table that a run's review page exports, applied to the labels of the next run."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from slicewise.cohorts.labels import EXCLUDE, Task
from slicewise.cohorts.names import abridged, counted, folded, id_key, label_key
from slicewise.cohorts.tables import read_rows
from slicewise.console import say
from slicewise.errors import InputError

COLUMNS = ("case", "label", "mark", "corrected_label", "note")
MARKS = ("right", "wrong", "unusable")
REASONS = {"wrong": "the review found its label wrong and gave no other", "unusable": "the review marked it unusable"}
FLATTERED = (
    "The reviewer could see a model's answers. Correcting mostly the cases that a model gets wrong flatters it, so "
    "report the figures on the original labels too."
)


def reviewed(task: Task, path: Path) -> Task:
    """The task with a review's corrected labels, and without the cases that it rejects. This sets its `marks`."""
    table, marks, spellings = read_rows(path, expect=COLUMNS), dict[str, dict[str, str]](), defaultdict(list)
    if lacking := [name for name in ("case", "mark") if name not in table.columns]:
        raise InputError(f"{path} has no `{lacking[0]}` column. Give --data.review the file that review.html exports.")
    labels = {case.id: case.label for case in task.cohort.cases}
    for name in [*labels, *task.dropped]:
        spellings[id_key(name)].append(name)
    for line, cells in table.rows.items():
        row = {name: cells.get(name, "") for name in COLUMNS}
        # A spreadsheet saves 007 as 7.
        alike = spellings[id_key(row["case"])]
        names = [row["case"]] if row["case"] in alike else alike
        try:
            if len(names) != 1:
                hint = f"It could be {abridged(names)}" if names else "Is this the cohort that was reviewed?"
                raise InputError(f"the cohort has no case '{row['case']}'. Correct or delete the row. {hint}")
            mark = _checked(row, labels[names[0]], task) if names[0] in labels else {}
            if mark and marks.setdefault(names[0], mark) | {"note": ""} != mark | {"note": ""}:
                raise InputError(f"{names[0]} is marked twice, in different ways. Delete one of its rows.")
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        if not mark:
            say(f"The review of {names[0]} is not used, as the case is left out: {task.dropped[names[0]]}.")
    if not any(mark["mark"] for mark in marks.values()):
        raise InputError(f"{path} marks none of this run's cases. Mark some in review.html, or drop --data.review.")

    dropped = {
        name: ": ".join(filter(None, [REASONS[mark["mark"]], mark["note"]]))
        for name, mark in marks.items()
        if _outcome(mark) == EXCLUDE
    }
    corrected = {name: mark["corrected_label"] for name, mark in marks.items() if _outcome(mark) == "wrong"}
    cases = [replace(case, label=corrected.get(case.id, case.label)) for case in task.cohort.cases]
    task = replace(task, labels={**task.labels, **corrected}, marks=marks).with_cases(cases, dropped)
    say(review_summary(task))
    return task


def review_summary(task: Task) -> str:
    """What the task's marks did, with no ID."""
    counts = Counter(map(_outcome, task.marks.values()))
    return (
        f"The labels were reviewed: of {counted(counts.total() - counts[''], 'marked case')}, {counts['right']} kept "
        f"the label, {counts['wrong']} got another and {counts[EXCLUDE]} had to be left out."
    )


def _outcome(mark: Mapping[str, str]) -> str:
    return EXCLUDE if mark["mark"] == "unusable" or mark["corrected_label"] == EXCLUDE else mark["mark"]


def _checked(row: dict[str, str], current: str | None, task: Task) -> dict[str, str]:
    """A row in the task's classes. A wrong label has a `corrected_label`, which is `EXCLUDE` if it is not known."""
    mark, meant = folded(row["mark"]), task.label_map | {label_key(name): name for name in (*task.classes, EXCLUDE)}
    if mark and mark not in MARKS:
        raise InputError(f"the mark is '{row['mark']}'. Write {abridged(MARKS)} or nothing.")
    if row["corrected_label"] and mark != "wrong":
        raise InputError("it has a corrected_label, but its mark is not `wrong`. Change one of the two.")
    if mark not in ("right", "wrong"):
        return {"label": str(current), "mark": mark, "corrected_label": "", "note": row["note"]}
    if unknown := [each for each in (row["label"], row["corrected_label"]) if each and label_key(each) not in meant]:
        raise InputError(
            f"'{unknown[0]}' is none of this run's classes, which are {abridged(task.classes)}. "
            "Correct it, or use the recipe and --data.classes of the run that was reviewed."
        )
    label, corrected = meant[label_key(row["label"] or str(current))], ""
    if mark == "wrong":
        others = [name for name in task.classes if name != label]
        corrected = meant[label_key(row["corrected_label"] or (others[0] if len(others) == 1 else EXCLUDE))]
    if corrected == label:
        raise InputError(f"the label {label} is marked wrong, but its corrected_label is the same. Change one.")
    # The cohort may have been corrected since. Any other difference means that other labels were reviewed.
    if current not in (label, corrected):
        raise InputError(
            f"{row['case']} was reviewed as {label}, but the cohort now has it as {current}. "
            "Delete the row, or use the labels of the run that was reviewed."
        )
    return {"label": label, "mark": mark, "corrected_label": corrected, "note": row["note"]}
