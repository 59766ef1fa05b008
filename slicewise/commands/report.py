"""`slicewise report`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from slicewise.atomic import replacing
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.outputs import checksum

PROVENANCE = "provenance.json"


def report(run: Path, *, by: Sequence[str] = (), out: Path | None = None, data: Path | None = None) -> dict[str, Any]:
    """Make a finished run's report, figures and tables again, with no training.

    Args:
        run: The folder of a fit, crossval or test.
        by: More columns of the cohort to break the figures down by. They may have been added since the run.
        out: A folder to write to, which leaves the run's own as it is.
        data: The run's manifest or cohort folder, if it has moved.
    """
    from slicewise.evaluation.report import review_link, write_report
    from slicewise.evaluation.restoring import restore
    from slicewise.evaluation.run_tables import groups_table
    from slicewise.evaluation.runs import read_json, run_folder
    from slicewise.evaluation.summary import summary_lines
    from slicewise.evaluation.writing import CONTEXT, write_context, write_json

    run = run_folder(run.expanduser())
    folder, record = (out or run).expanduser(), read_json(run / PROVENANCE)
    if (in_place := folder.resolve() == run.resolve()) and "files" not in record and (run / "report.html").exists():
        folder, in_place = run / "report", False
        say(f"The run kept no checksums to tell whether its report has been edited, so the new one goes to {folder}.")
    source: dict[str, Any] = {"command": "report", "data": checksum(run / "predictions.csv"), "finished": True}
    if in_place:
        # With no checksums there is only metrics.json to replace, and the new one keeps whatever else that holds.
        record = source | {"files": {"metrics.json": checksum(run / "metrics.json")}} | record
    else:
        record = {} if folder.is_file() else read_json(folder / PROVENANCE) or source | {"files": {}}
        if not source.items() <= record.items():
            raise InputError(f"{folder} is a file, or holds another run or its report. Give --out a new folder.")

    results, metrics = restore(run, by, data)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        metrics = write_json(metrics, scratch / "metrics.json")
        write_report(results, metrics, scratch, review_link(run, folder))
        files = {file.relative_to(scratch).as_posix(): file for file in scratch.rglob("*.*")}
        if in_place:
            write_context(results, scratch)
            files[CONTEXT] = scratch / CONTEXT
        else:
            own = (file for part in ("figures", "tables") for file in run.glob(f"{part}/*") if file.is_file())
            files = {file.relative_to(run).as_posix(): file for file in own} | files
        record["files"] |= _install(files, folder, record["files"])
    write_json(record, folder / PROVENANCE)
    groups = [(table := groups_table(metrics)).caption, *table.lines()] if by else []
    say("\n".join([*summary_lines(metrics), *groups, f"Report: {folder / 'report.html'}"]))
    return metrics


def _install(files: dict[str, Path], folder: Path, written: dict[str, str]) -> dict[str, str]:
    """Copy the files in, unless any would replace one that is not as it was `written`. Returns their checksums."""
    sums = {name: checksum(file) for name, file in sorted(files.items())}
    for name, new in sums.items():
        if (folder / name).exists() and checksum(folder / name) not in (new, written.get(name)):
            raise InputError(
                f"{folder / name} has been changed, or slicewise did not write it, so nothing was replaced. "
                "Give --out a new folder."
            )
    for name, file in files.items():
        with replacing(folder / name) as copy:
            shutil.copyfile(file, copy)
    return sums
