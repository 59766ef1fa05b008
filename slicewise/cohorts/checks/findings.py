"""What a check has to say."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """One kind of problem, with all the cases that have it.

    Args:
        severity: An error stops training, a warning puts the results in doubt, and a note is only good to know.
        kind: A short name for programs.
        summary: A sentence with no ID or path, so that it can be shared.
        cases: The IDs of the cases concerned.
        detail: One line for each instance. It may hold IDs and paths.
    """

    severity: Severity
    kind: str
    summary: str
    cases: tuple[str, ...] = ()
    detail: str = ""
