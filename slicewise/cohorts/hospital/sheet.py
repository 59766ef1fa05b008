"""The sheet of diagnoses, reduced to the columns that the join needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import takewhile
from pathlib import Path

from slicewise.cohorts.hospital.dates import read_dates
from slicewise.cohorts.names import abridged, column_key, folded
from slicewise.cohorts.tables import is_footer, read_rows
from slicewise.errors import InputError

# What each column is taken to be called when the user names none. A bare "date" could be any date.
USUAL_NAMES = {
    "patient": ("patient", "patient id", "patient_id", "patientid", "mrn"),
    "accession": ("accession", "accession number", "accession_number", "accessionnumber"),
    "date": ("study date", "study_date", "studydate"),
    "label": ("label", "diagnosis"),
}
# Unless the user names more, only these reach the manifest, because the other columns may hold names and notes.
CARRIED = ("site", "split", "fold")
# The manifest's own columns, which the sheet's must not replace.
RESERVED = re.compile(r"case|patient|label|image([ _-].*)?|mask|mask_scheme|synthetic|study_date|accession")


@dataclass(frozen=True)
class Row:
    """One line of the sheet.

    Args:
        keys: Its cells in the join columns, by role: patient, accession or date.
        day: Its date, if it has a readable one.
        values: Its `label`, whichever of `CARRIED` the sheet has, and the columns that the user asked for.
    """

    line: int
    keys: dict[str, str]
    day: date | None
    values: dict[str, str]


@dataclass(frozen=True)
class Sheet:
    """The rows, the column that plays each role, the lines of totals and notes, and the columns that are not used."""

    columns: dict[str, str]
    rows: list[Row]
    footer: list[int]
    unused: list[str]


def read_sheet(
    path: Path, named: dict[str, str | None], date_format: str | None = None, carried: Sequence[str] = ()
) -> Sheet:
    """Read a sheet, given the columns that the user named for the roles in `USUAL_NAMES`, and those to carry."""
    wanted: dict[str, tuple[str, ...]] = {role: (column_key(name),) for role, name in named.items() if name}
    if wanted.keys() <= {"label"}:
        wanted = USUAL_NAMES | wanted
    wanted.setdefault("label", USUAL_NAMES["label"])
    table = read_rows(path, expect=[name for names in wanted.values() for name in names])
    present = f"Its columns are: {abridged(table.columns, 30)}."
    columns = {}
    for role, names in wanted.items():
        found = [name for name in names if name in table.columns]
        if len(found) > 1:
            raise InputError(f"{path} has the columns {abridged(found)}. Choose one with --{role}_column.")
        if found:
            columns[role] = found[0]
        elif named.get(role) or role == "label":
            raise InputError(f"{path} has no column `{names[0]}`. Name the right one with --{role}_column. {present}")
    if not columns.keys() & {"patient", "accession"}:
        raise InputError(f"Name the column of {path} to join on with --patient_column or --accession_column. {present}")
    carried = [column_key(name) for name in carried]
    for name in carried:
        if name not in table.columns:
            raise InputError(f"--columns names `{name}`, which {path} does not have. {present}")
        if RESERVED.fullmatch(name):
            raise InputError(f"--columns names `{name}`, which has a meaning in a manifest. Rename it in the sheet.")
    carried += [name for name in CARRIED if name in table.columns]
    footer = sorted(takewhile(lambda line: is_footer(table.rows[line], columns["label"]), reversed(table.rows)))
    body = dict(list(table.rows.items())[: len(table.rows) - len(footer)])
    if not body:
        raise InputError(f"{path} has a header but no rows. Add one row a diagnosis.")

    cells = {line: row[columns["date"]] for line, row in body.items()} if "date" in columns else {}
    days = read_dates(cells, date_format, str(path))
    rows = [
        Row(
            line,
            keys={role: row[name] for role, name in columns.items() if role != "label"},
            day=days.get(line),
            values={"label": row[columns["label"]], **{name: row[name] for name in carried}},
        )
        for line, row in body.items()
    ]
    return Sheet(columns, rows, footer, [name for name in table.columns if name not in (*columns.values(), *carried)])


def differences(rows: list[Row]) -> list[str]:
    """The columns in which the rows disagree, other than by spelling."""
    return [name for name in rows[0].values if len({folded(row.values[name]) for row in rows}) > 1]
