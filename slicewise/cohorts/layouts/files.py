"""What all layouts share: the user's request, and ways to list and name files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slicewise.cohorts.names import natural_order


@dataclass(frozen=True)
class Request:
    """How a cohort is to be opened.

    Args:
        labelled: Whether it must have labels and, in a manifest, patients.
        label_column: The lower-case column that holds the labels, if the user named one.
    """

    labelled: bool = True
    label_column: str | None = None


def entries(folder: Path) -> list[Path]:
    """A folder's content, 2 before 10, without what operating systems and archivers leave behind."""
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir", "~$")))
    return sorted(visible, key=lambda path: natural_order(path.name))


def subfolders(folder: Path) -> list[Path]:
    """The folders among `entries`."""
    return [path for path in entries(folder) if path.is_dir()]


def distinct_ids(options: Sequence[Sequence[str]]) -> list[str]:
    """Name every case by the first of its options that tells all apart. Failing that, repeats of the last are numbered."""
    for names in zip(*options, strict=True):
        if len(set(names)) == len(names):
            return list(names)
    taken = {names[-1] for names in options}
    seen: Counter[str] = Counter()
    ids = []
    for *_, name in options:
        seen[name] += 1
        while seen[name] > 1 and f"{name}-{seen[name]}" in taken:
            seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids
