"""How people spell, order and list the names in a cohort."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache

PARTS = {
    **dict.fromkeys(("train", "training", "tr", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tuning"), "val"),
    **dict.fromkeys(("test", "testing", "ts", "tst", "holdout", "hold-out", "held-out", "heldout"), "test"),
}
# Public sets whose IDs go on to name the visit, as UCSF-PDGM-0429_FU003d and UPENN-GBM-00045_21 do.
BEFORE_VISIT = re.compile(r"(?:ucsf.pdgm|upenn.gbm|brats-[a-z]+(?:-rt)?).\d+|^sub-[a-z\d]+(?=_ses-)")
# While this is set, no list is cut short.
WHOLE_LISTS = ContextVar("whole_lists", default=False)


def folded(name: str) -> str:
    """What all spellings of a name share: neither case, spacing, a final full stop nor how a letter is encoded."""
    visible = "".join(filter(str.isprintable, " ".join(name.split())))
    return unicodedata.normalize("NFKC", visible).casefold().rstrip(". ").lstrip()


def column_key(name: str) -> str:
    """A column's name as tables are read: in lower case, with single spaces."""
    return " ".join(name.lower().split())


@cache
def label_key(label: str) -> str:
    """What all spellings of a label share: `No_Tumor` is `no-tumor` and `notumor`, and a spreadsheet's `1.0` is `1`.

    A sign stays, and so does a separator between numbers: `IDH-` is not `IDH`, nor is `I-II` the grade `III`.
    """
    text = re.sub(r"^(-?(0|[1-9]\d*))(\.0+|,0)$", r"\1", folded(label))
    between_numbers = r"(\d[ _.-]+(?=\d)|[iv][ _.-]+(?=[iv]+(?![a-z])))"
    return re.sub(rf"{between_numbers}|(?<=[^\W_])(?:[ _]+|[.-]| - )(?=[^\W_])", r"\1", text)


@cache
def patient_key(patient: str) -> str:
    """What the IDs of one person probably share, whatever their spelling and the visit."""
    return id_key(match[0] if (match := BEFORE_VISIT.search(folded(patient))) else patient)


def id_key(patient: str) -> str:
    """What all spellings of an ID share: `007` is `7`, `P01` is `p-1`, and `sub-01` is `01`."""
    text = re.sub(r"^(sub|subject|patient)([\W_]+(?=\w)|(?=\d))|(?<=\d)\.0$", "", folded(patient))
    # Numbers stay apart, so that 1-23 is not 12-3.
    words = re.findall(r"\d+|\D+", re.sub(r"(?<!\d)[ _.-]+|[ _.-]+(?!\d)", "", text))
    return " ".join(word.lstrip("0") or "0" for word in words if word.strip(" _.-")) or patient


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its most common spelling. Ties go to the shortest, then to lower case, whatever the order."""
    counts = Counter(names)
    ranked = sorted(counts, key=lambda name: (counts[name], -len(name.strip()), name))
    usual = {label_key(name): name.strip() for name in ranked}
    return {name: usual[label_key(name)] for name in counts}


def natural_order(name: object) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10, and 01 before 1."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def abridged(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    limit = len(listed) if WHOLE_LISTS.get() else limit
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def counted(number: int, noun: str) -> str:
    """`1 case`, `2 cases`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def tally(names: Iterable[object], limit: int = 8) -> str:
    """The commonest names, each with its count."""
    return abridged((f"{name} ({count})" for name, count in Counter(names).most_common()), limit)


def sizes(lengths: Iterable[float]) -> str:
    """`240 x 240 x 155`, `0.94 x 0.94 x 5`."""
    return " x ".join(f"{round(length, 2):g}" for length in lengths)
