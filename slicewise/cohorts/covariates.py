"""A cohort's other columns, such as age and sex, as numbers or categories."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.labels import PLACEHOLDERS, Task
from slicewise.cohorts.layouts.manifest import PATIENT_COLUMNS
from slicewise.cohorts.names import abridged, column_key, folded, id_key, label_key, tally, usual_spellings
from slicewise.errors import InputError

NUMBER = re.compile(r"[-+]?(\d{1,30}([.,]\d*)?|[.,]\d+)(e[-+]?\d\d?)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_missing(cell: str) -> bool:
    """Whether a cell is blank, or says `NA`, `unknown` or the like."""
    return label_key(cell) in PLACEHOLDERS


def number(cell: str) -> float | None:
    """A cell's number, with a decimal point or comma. NaN if it is missing, and None if it is anything else."""
    text = folded(cell).replace("\N{MINUS SIGN}", "-")
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else np.nan if is_missing(cell) else None


def numbers(cells: Sequence[str]) -> np.ndarray | None:
    """A column's numbers, with NaN for the missing ones. None if it holds anything else, or nothing."""
    values = [number(cell) for cell in cells]
    return None if None in values or all(map(is_missing, cells)) else np.array(values)


def category(cell: str) -> str:
    """What all spellings of a category share, or "" if it is missing."""
    return "" if is_missing(cell) else label_key(cell)


def require_no_thousands(cases: Sequence[Case], name: str) -> None:
    """Refuse a number such as 1,234, unless the column's other numbers show the separator to be a decimal one."""
    cells = {case.id: cell for case in cases if NUMBER.fullmatch(cell := case.columns.get(name, ""))}
    decimal = {mark for cell in cells.values() for mark in ".," if mark in cell and not THOUSANDS.fullmatch(cell)}
    for case, cell in cells.items():
        if THOUSANDS.fullmatch(cell) and cell[-4] not in (decimal or "."):
            raise InputError(
                f"The covariate `{name}` of {case} is {cell}, where the separator may mark decimals or thousands. "
                "Write the column with decimal points, and nothing between the thousands."
            )


def describe_covariates(task: Task, names: Collection[str], label_column: str | None) -> str:
    """How each of the columns is understood. Raises unless all can be covariates."""
    cases, lines = task.cohort.cases, ["Covariates:"]
    for name in names:
        cells = [case.columns.get(name, "") for case in cases]
        known = {case.id: cell for case, cell in zip(cases, cells, strict=True) if not is_missing(cell)}
        rows = [(case, known[case.id]) for case in cases if case.id in known]
        levels = Counter(map(usual_spellings(known.values()).get, known.values()))
        refusal, values = f"--data.covariates names `{name}`", numbers(cells)
        is_label = (label_key(cell) in map(label_key, (case.label or "", task.labels[case.id])) for case, cell in rows)
        if name == column_key(label_column or "label") or (rows and all(is_label)):
            raise InputError(f"{refusal}, which is the label, and so gives the answer away. Take it out.")
        is_id = (id_key(cell) in map(id_key, (case.patient, case.id)) for case, cell in rows)
        if name in ("case", *PATIENT_COLUMNS) or (rows and all(is_id)):
            raise InputError(f"{refusal}, which is an ID, and says nothing of a new patient. Take it out.")
        if name not in (columns := sorted({column for case in cases for column in case.columns})):
            raise InputError(f"{refusal}, but the cohort's other columns are: {abridged(columns, 20) or 'none'}.")
        if {"+", "-"} <= set(cells):
            raise InputError(f"{refusal}, where `-` may mean negative or missing. Write `positive` and `negative`.")
        if len(levels) < 2:
            raise InputError(f"{refusal}, which is {'the same' if rows else 'missing'} in every case. Take it out.")
        words = [f"{case} has '{cell}'" for case, cell in known.items() if number(cell) is None]
        if 0 < 2 * len(words) < len(rows):
            raise InputError(
                f"{refusal}, which holds numbers, but {abridged(words, 3)}. Write bare numbers, and leave a cell "
                "blank if it is unknown. If they are categories, put a word before each."
            )
        # The model file names every category, so this also keeps names and dates out of it.
        if words and len(levels) > max(len({case.patient for case, _ in rows}) / 2, 3):
            raise InputError(
                f"{refusal}, which has {len(levels)} different texts, such as {abridged(known.values(), 2)}. "
                "Write bare numbers with no unit, or a few categories."
            )
        require_no_thousands(cases, name)
        held = tally(levels) if values is None else f"numbers from {np.nanmin(values):g} to {np.nanmax(values):g}"
        lines.append(f"  {name}: {held}" + f", and {len(cases) - len(rows)} missing" * (len(rows) < len(cases)))
    return "\n".join(lines)
