"""The lines that end a run on the console."""

from collections.abc import Mapping
from typing import Any

from slicewise.cohorts.names import counted
from slicewise.evaluation.wording import NAMES, SYNTHETIC, leading, number, with_interval, with_spread


def summary_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The result with its intervals beside the baseline, then the notices and whether it is synthetic."""
    lines = _result(metrics) if metrics["by_case"] else ["No case was tested."]
    return [*lines, *(f"Note: {notice}" for notice in metrics["notices"]), *([SYNTHETIC] * metrics["synthetic"])]


def scope(metrics: Mapping[str, Any]) -> str:
    """What was scored, as in `132 cases of 83 patients, pooled over 5 folds`."""
    pooled, folds = metrics["by_case"], len(metrics["by_fold"])
    text = f"{counted(pooled['cases'], 'case')} of {counted(pooled['patients'], 'patient')}"
    if folds > 1:
        text += f", pooled over {folds} {'repeated splits' if pooled['predictions'] > pooled['cases'] else 'folds'}"
    return text


def _result(metrics: Mapping[str, Any]) -> list[str]:
    pooled, folds, positive = metrics["by_case"], metrics["over_folds"], metrics["positive"]
    rows = [["", "result (95% interval)", "mean ± SD" if folds else "", f"always '{pooled['baseline']['class']}'"]]
    for name in leading(positive):
        spread = str(with_spread(name, folds[name])) if folds else ""
        rows.append(
            [NAMES[name], str(with_interval(name, pooled[name])), spread, number(name, pooled["baseline"][name])]
        )
    heading = f"Scored {scope(metrics)}." + (f" The positive class is '{positive}'." if positive else "")
    return [heading, *aligned(rows)]


def aligned(rows: list[list[str]]) -> list[str]:
    """Indented lines with their cells in columns. An empty column takes no room."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width] for row in rows)
    return [f"  {'   '.join(row)}".rstrip() for row in cells]
