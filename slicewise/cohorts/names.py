"""How people spell, order and list the names in a cohort."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

PARTS = {
    **dict.fromkeys(("train", "training", "tr", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tuning"), "val"),
    **dict.fromkeys(("test", "testing", "ts", "tst", "holdout", "hold-out", "held-out", "heldout"), "test"),
}


def folded(name: str) -> str:
    """What all spellings of a name share: neither case, spacing, a final full stop nor how a letter is encoded."""
    visible = "".join(filter(str.isprintable, " ".join(name.split())))
    return unicodedata.normalize("NFKC", visible).casefold().rstrip(". ").lstrip()


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its most common spelling. Ties go to the shortest, then to lower case, whatever the order."""
    counts = Counter(names)
    usual = {
        folded(name): name.strip() for name in sorted(counts, key=lambda name: (counts[name], -len(name.strip()), name))
    }
    return {name: usual[folded(name)] for name in counts}


def natural_order(name: object) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10, and 01 before 1."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def some(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def counted(number: int, noun: str) -> str:
    """`1 case`, `2 cases`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def tally(names: Iterable[object]) -> str:
    """The commonest names, each with its count."""
    return some(f"{name} ({count})" for name, count in Counter(names).most_common())


def sizes(lengths: Iterable[float]) -> str:
    """`240 x 240 x 155`, `0.94 x 0.94 x 5`."""
    return " x ".join(f"{round(length, 2):g}" for length in lengths)
