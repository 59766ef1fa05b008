"""`slicewise compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from slicewise.cohorts.tables import is_table
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.outputs import output_file, writing

if TYPE_CHECKING:
    from slicewise.evaluation.comparison import Comparison

SUFFIXES = (".html", ".tex", ".csv", ".tsv", ".xlsx")
KIND = "a comparison"


def compare(
    runs: list[Path],
    *,
    out: Path | None = None,
    unpaired: bool = False,
    common: bool = False,
    column: Sequence[str] = (),
    case_column: str | None = None,
    classes: str | dict[str, list[str]] | None = None,
    threshold: float | None = None,
) -> "Comparison":
    """Put runs, other tools' predictions or readings side by side, with paired intervals against the first.

    Args:
        runs: Two or more run folders and tables. A table has a row for each test case of the first run.
        out: Also write a page (.html), or the first table alone (.tex, .csv, .tsv or .xlsx).
        unpaired: List those whose test cases differ, with no differences.
        common: Where their test cases differ, compare them on those that all have.
        column: A table's columns of answers, such as one for each reader. Without it, `predicted` and `p_CLASS`.
        case_column: A table's column of IDs, if it is not `case`.
        classes: Which of a table's answers mean which class, as in {tumour: [abnormal], exclude: [unsure]}.
        threshold: The lowest score in a table that means the positive class. Without it, its `predicted`, or 0.5.
    """
    from slicewise.evaluation.comparison import Comparison, on_common_cases
    from slicewise.evaluation.readings import TableReader
    from slicewise.evaluation.runs import ALONE, label_spellings, read_run, run_folder, short_names
    from slicewise.evaluation.wording import SYNTHETIC

    own = [path for path in runs if path.name in ("predictions.csv", *ALONE.values())]
    own = [path for path in own if path.with_name("splits.csv").is_file()]
    tables = [path for path in runs if is_table(path) and path not in own and not path.is_dir()]
    paths = [
        path if path in tables or (path in own and path.name in ALONE.values()) else run_folder(path) for path in runs
    ]
    if not (folders := [path for path in paths if path not in tables]):
        raise InputError("Give a run's folder too: it has the test cases and their labels.")
    if len(runs) < 2:
        raise InputError("There is one run and nothing to compare it with. Give another, or a table of predictions.")
    if not tables and (column or case_column or classes or threshold is not None):
        raise InputError("--column, --case_column, --classes and --threshold describe a table. Give one.")
    out = out and output_file("out", out, KIND, SUFFIXES)

    first, found = read_run(folders[0], ""), []
    reader = TableReader(first, label_spellings(run_folder(folders[0]), classes), column, case_column, threshold)
    for path, name in zip(paths, short_names(paths), strict=True):
        found += reader.read(path, name) if path in tables else [read_run(path, name)]
    if threshold is not None and not (first.positive and any(run.from_table and run.scored for run in found)):
        raise InputError("--threshold needs two classes, and a table with a column of scores. Leave it out.")
    comparison = Comparison(on_common_cases(found) if common else found, paired=not unpaired)
    say("\n".join([comparison.lede, *comparison.notes]))
    for table in comparison.tables.values():
        say("\n".join(["", table.caption, *table.lines()]))
    if comparison.synthetic:
        say(f"\n{SYNTHETIC}")
    if out is None:
        return comparison
    with writing(out, KIND) as scratch:
        if out.suffix.lower() == ".html":
            comparison.write_page(scratch)
        else:
            next(iter(comparison.tables.values())).save(scratch)
    say(f"\nWrote {out}")
    return comparison
