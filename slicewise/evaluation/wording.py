"""How metrics are named and written, wherever they are shown."""

from collections.abc import Mapping
from typing import Any, NamedTuple

NAMES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
}
UNDEFINED = "n/a"
SYNTHETIC = "SYNTHETIC: the data or the model comes from generated phantoms. This says nothing about real scans."


class Cell(NamedTuple):
    """A figure, and the interval or spread that is printed more quietly beside it."""

    text: str
    aside: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.aside}".strip()


def leading(positive: str | None) -> tuple[str, ...]:
    """The metrics to show where there is no room for all."""
    return ("auc", "accuracy", *(("balanced_accuracy",) if positive is None else ("sensitivity", "specificity")))


def number(metric: str, value: float | None, *, signed: bool = False, unit: str = "%") -> str:
    """`0.931` for AUC, Brier score and whatever is not in `NAMES`, and `93.1%` for the rest."""
    if value is None:
        return UNDEFINED
    sign = "+z" if signed else "z"
    plain = metric in ("auc", "brier") or metric not in NAMES
    return f"{value:{sign}.3f}" if plain else f"{100 * value:{sign}.1f}{unit}"


def with_interval(metric: str, estimate: Mapping[str, Any], *, difference: bool = False) -> Cell:
    """`93.1% (85.0 to 97.2)`. A difference is signed, and in percentage points."""
    if estimate["value"] is None:
        return Cell(UNDEFINED)
    low, high = (number(metric, estimate[end], signed=difference, unit="") for end in ("low", "high"))
    value = number(metric, estimate["value"], signed=difference, unit="" if difference else "%")
    return Cell(value, f"({low} to {high})")


def with_spread(metric: str, summary: Mapping[str, Any]) -> Cell:
    """`93.1% ± 2.4`."""
    spread = "" if summary["sd"] is None else f"± {number(metric, summary['sd'], unit='')}"
    return Cell(number(metric, summary["mean"]), spread)
