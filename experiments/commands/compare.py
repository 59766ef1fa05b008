"""`slicewise compare`."""

from pathlib import Path

from slicewise.console import say
from slicewise.errors import InputError

SUFFIXES = (".html", ".tex", ".csv", ".tsv", ".xlsx")
RUN_FILES = ("report.html", "report-shareable.html", "predictions.csv", "splits.csv")


def compare(runs: list[Path], *, out: Path | None = None, unpaired: bool = False) -> None:
    """Put runs side by side, with paired intervals on how each differs from the first.

    Args:
        runs: The folders of two or more runs that tested the same cases.
        out: Also write a page (.html), or the first table alone (.tex, .csv, .tsv or .xlsx).
        unpaired: List runs whose test cases differ, with no differences.
    """
    from slicewise.evaluation.comparison import Comparison
    from slicewise.evaluation.runs import read_runs
    from slicewise.evaluation.wording import SYNTHETIC

    if len(runs) < 2:
        raise InputError("There is one run and nothing to compare it with. Give the folders of two or more.")
    if out and (out.suffix.lower() not in SUFFIXES or out.is_dir()):
        raise InputError(f"--out is {out}. Give a file that ends in one of {', '.join(SUFFIXES)}.")
    if out and out.name.lower() in RUN_FILES and (out.parent / "metrics.json").exists():
        raise InputError(f"--out is {out}, which is one of a run's own files. Choose another name.")

    comparison = Comparison(read_runs(runs), paired=not unpaired)
    say(comparison.lede)
    for table in comparison.tables.values():
        say("\n".join(["", table.caption, *table.lines()]))
    if comparison.synthetic:
        say(f"\n{SYNTHETIC}")
    if out is None:
        return
    if out.suffix.lower() == ".html":
        comparison.write_page(out)
    else:
        next(iter(comparison.tables.values())).save(out)
    say(f"\nWrote {out}")
