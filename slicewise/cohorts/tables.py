"""The one place that reads and writes tables: CSV, TSV and xlsx, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicewise.atomic import replacing
from slicewise.cohorts.names import column_key
from slicewise.console import printable
from slicewise.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
OTHER_SPREADSHEETS = (".xls", ".ods", ".numbers")
DELIMITERS = ",\t;|"
JOINED = str.maketrans(" -", "__")
MAX_BYTES = 200_000_000
MAX_ROWS = 500_000
MAX_TITLE_ROWS = 50
# Text that a spreadsheet would run, after any apostrophes that already guard it. A signed number is harmless.
FORMULA = re.compile(r"'*(?![+-]\d*\.?\d+(?:[eE][+-]?\d+)?$)[=+\-@\t\r]")
# How a row of totals or a footnote opens.
FOOTER = re.compile(
    r"((grand |sub-?)?total[es]?|summe|gesamt|sum|mean|average|median|count|sd|min|max|n|notes?|source|abbreviations)"
    r"\s*($|[:=(])|(total|mean|number of) [^\W\d]|[*†‡§¹²³]",
    re.IGNORECASE,
)

Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """A table's text, without outer spaces.

    Args:
        columns: The header's names, in lower case.
        rows: Each row that holds anything, by its line number in the file.
    """

    columns: tuple[str, ...]
    rows: dict[int, dict[str, str]]


def is_table(path: Path) -> bool:
    """Whether a file's name says that it is a table, even of a kind that `read_rows` will ask to have converted."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".xlsm", *OTHER_SPREADSHEETS)


def read_table(path: Path, *, expect: Sequence[str] = ()) -> "DataFrame":
    """Like `read_rows`, as a frame of text. `frame.attrs["lines"]` holds each row's line number."""
    import pandas as pd

    table = read_rows(path, expect=expect)
    frame = pd.DataFrame(list(table.rows.values()), columns=list(table.columns), dtype=str)
    frame.attrs["lines"] = tuple(table.rows)
    return frame


def read_rows(path: Path, *, expect: Sequence[str] = ()) -> Table:
    """Read a table as text, so that `007` is not `7` and `NA` is an ID.

    Args:
        path: A UTF-8 text file with any usual delimiter, or an xlsx workbook.
        expect: Column names, where a final `*` stands for any ending. The header is the row that holds most of them,
            on whichever sheet, and titles above it are passed over. With none, it is the first of the widest rows.
    """
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES // 10**6} MB that a table may be. Split it.")
    if path.suffix.lower() in OTHER_SPREADSHEETS:
        raise InputError(f"{path}: {path.suffix} files cannot be read. Save it as xlsx or as CSV UTF-8.")
    try:
        readings = _sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _delimited(path)
        header, body = _find_header(path, readings, [name.strip().lower() for name in expect])
        return _tabulate(path, header, body)
    except csv.Error as error:
        raise InputError(f"{path} is not a well-formed table ({error}). Look for an unclosed quote.") from error


def is_footer(row: Mapping[str, str], label_column: str) -> bool:
    """Whether a row reads like a total or a note. With a worded label, `Sum` or `SD` is a patient's name."""
    first, *others = filter(None, row.values())
    if (label := row.get(label_column, "")) != first and label[:1].isalpha():
        return False
    return bool(FOOTER.match(first)) or (not others and len(first.split()) > 2)


def write_table(frame: "DataFrame | Sequence[Mapping[str, Any]]", path: Path) -> None:
    """Write a frame, or a list of rows, whole or not at all, in the format that the suffix names (else CSV).

    Text that a spreadsheet would run as a formula is guarded, and `read_table` takes the guard off again.
    """
    if isinstance(frame, Sequence):
        columns = list(dict.fromkeys(name for row in frame for name in row))
        body = [[row.get(name) for name in columns] for row in frame]
    else:
        columns, body = list(frame.columns), frame.to_numpy(dtype=object, na_value=None).tolist()
    # NaN is the one value that differs from itself.
    rows = [[None if value != value else value for value in row] for row in [columns, *body]]
    with replacing(path) as scratch:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(rows, scratch)
            return
        # Excel shows accents rightly only after a byte-order mark, which other programs dislike.
        plain = all(value.isascii() for row in rows for value in row if isinstance(value, str))
        with scratch.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
            writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
            writer.writerows([_guarded(value) for value in row] for row in rows)


def _guarded(value: Any) -> Any:
    if value is None or isinstance(value, Real):
        return value
    return f"'{value}" if FORMULA.match(str(value)) else value


def _unguarded(text: str) -> str:
    # Fixed-width exports pad with NULs.
    text = text.replace("\0", "").strip()
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def _write_workbook(rows: list[list[Any]], path: Path) -> None:
    from openpyxl import Workbook

    workbook = Workbook()
    for row in rows:
        # A workbook cannot hold control codes.
        workbook.active.append(
            [each if each is None or isinstance(each, Real) else printable(str(each)) for each in row]
        )
    for cells in workbook.active.iter_rows():
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"
    workbook.save(path)


def _delimited(path: Path) -> list[Lines]:
    """The file's lines, once for each delimiter that it might use."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error

    def lines(delimiter: str) -> Lines:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            # A stray quote swallows the lines after it, and their cases would vanish unnoticed.
            for cell in cells:
                if any(line.count(delimiter) >= max(1, len(cells) - 1) for line in cell.split("\n")[1:]):
                    raise csv.Error(f"a cell runs over several rows, up to line {reader.line_num}")
            yield reader.line_num, [_unguarded(cell) for cell in cells]

    return [lines(delimiter) for delimiter in DELIMITERS]


def _sheets(path: Path) -> list[Lines]:
    """The lines of each visible sheet."""
    from openpyxl import load_workbook

    try:
        workbook = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). Save it again, with no password."
        ) from error

    def lines(sheet: Any) -> Lines:
        # Some programs record a wrong size, which would cut the sheet short.
        sheet.reset_dimensions()
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, [_as_shown(cell.value, cell.number_format) for cell in cells]

    return [lines(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _as_shown(value: Any, number_format: str | None) -> str:
    """A cell as its author saw it: the number 7 in the format `000` is the ID `007`."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float) and value == int(value):
        return str(int(value)).zfill(len(number_format or "") if set(number_format or "") == {"0"} else 0)
    return "" if value is None else str(value).strip()


def _find_header(path: Path, readings: list[Lines], expect: list[str]) -> tuple[list[str], Lines]:
    """The likeliest header of any reading, and the lines below it."""

    best: tuple[int, bool, int] = (0, False, 0)
    found: tuple[list[str], Lines] | None = None
    for lines in readings:
        top: list[tuple[int, list[str]]] = []
        fault: Lines = iter(())
        try:
            top.extend(islice(lines, MAX_TITLE_ROWS))
        except csv.Error as error:
            fault = _raising(error)
        for position, (_, cells) in enumerate(top):
            names = _column_names(cells, expect)
            width = sum(map(bool, names))
            hits = len({name for name in names if any(_matches(name, word) for word in expect)})
            score = (hits, width > 1, 0 if hits else width)
            if score > best:
                best, found = score, (names, chain(top[position + 1 :], fault, lines))
    if found is None:
        raise InputError(f"{path} is empty. It needs a header row and the rows below it.")
    if expect and not best[0]:
        wanted = ", ".join(word.replace("*", "...") for word in expect)
        seen = ", ".join(filter(None, found[0]))[:200]
        raise InputError(f"{path} has no header row with any of the columns {wanted}. It starts with: {seen!r}.")
    return found


def _matches(name: str, word: str) -> bool:
    return name.startswith(word[:-1]) if word.endswith("*") else name == word


def _column_names(cells: list[str], expect: list[str]) -> list[str]:
    """In lower case. `Image T1` is the expected `image_t1`, unless `image` or `image_t2` shows it to be a remark."""
    names = [column_key(cell) for cell in cells]
    absent = [word for word in expect if not any(_matches(name, word) or f"{name}_*" == word for name in names)]
    joined = {name: name.translate(JOINED) for name in names if name not in expect}
    return [joined[name] if any(_matches(joined.get(name, ""), word) for word in absent) else name for name in names]


def _raising(error: Exception) -> Lines:
    """Defer a reading's fault, which counts only if that reading proves to be the right one."""
    raise error
    yield


def _tabulate(path: Path, header: list[str], body: Lines) -> Table:
    names = [name for name in header if name]
    repeated = [name.translate(JOINED) for name in names]
    rows: dict[int, dict[str, str]] = {}
    for count, (line, cells) in enumerate(body):
        if len(rows) >= MAX_ROWS or count > 4 * MAX_ROWS:
            raise InputError(f"{path} has more than the {MAX_ROWS:,} rows that a table may have. Split it.")
        # Tables pasted together repeat their header.
        if not any(cells) or [cell.lower().translate(JOINED) for cell in cells if cell] == repeated:
            continue
        if any(cells[len(header) :]) and path.suffix.lower() not in (".xlsx", ".xlsm"):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                "Put quotes around any value that holds the delimiter."
            )
        row: dict[str, str] = {}
        for name, cell in zip(header, cells + [""] * len(header), strict=False):
            if name and row.setdefault(name, cell) != cell:
                raise InputError(f"{path}, line {line}: two columns are called '{name}', and they differ. Rename one.")
        if any(row.values()):
            rows[line] = row
    return Table(tuple(dict.fromkeys(names)), rows)
