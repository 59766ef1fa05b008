"""From the labels that a cohort has to the classes that a recipe asks for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from slicewise.cohorts.cohort import Cohort
from slicewise.cohorts.names import folded, some, usual_spellings
from slicewise.errors import InputError

EVERY_OTHER_LABEL = "*"
# What people type for "not known". These join a class only by name, lest `*` turn them into tumours.
PLACEHOLDERS = frozenset({"", "-", "--", "?", "#n/a", "n/a", "na", "nan", "null", "missing", "pending", "unknown"})


@dataclass(frozen=True)
class Task:
    """A cohort with the classes to tell apart.

    Args:
        cohort: The selected cases, each labelled with its class.
        classes: In the order of a model's outputs. Two classes are (negative, positive).
        positive: The class that sensitivity refers to, where there are two.
        label_map: The class of each folded label that the recipe lists or the cohort has.
        dropped: Why each of the other cases is left out, by case ID.
    """

    cohort: Cohort
    classes: tuple[str, ...]
    positive: str | None
    label_map: dict[str, str]
    dropped: dict[str, str]


def assign_classes(
    cohort: Cohort,
    classes: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    exclude: Sequence[str] = (),
    positive: str | None = None,
) -> Task:
    """Merge and select labels. Case and spacing never count.

    Args:
        cohort: Labelled cases.
        classes: None makes a class of each label, and a list selects labels. A dict gives each class the labels that it
            merges, which need not occur, with `"*"` for every other label.
        exclude: Labels to leave out, unless `classes` names them.
        positive: Required with two classes.
    """
    spelling = usual_spellings(case.label for case in cohort.cases if case.label)
    counts = Counter(spelling[case.label] for case in cohort.cases if case.label)
    found = some((f"{label} ({count})" for label, count in sorted(counts.items())), 20) or "none"
    excluded = {folded(str(label)) for label in exclude}
    unnamed = [label for label in sorted(counts, key=folded) if folded(label) not in excluded | PLACEHOLDERS]

    if not isinstance(classes, Mapping):
        classes = {str(name).strip(): [] for name in (unnamed if classes is None else classes)}
    label_map = _label_map(classes, unnamed)
    names = tuple(str(name) for name in classes)
    filled = {label_map.get(folded(label)) for label in counts}
    if empty := [name for name in names if name not in filled]:
        raise InputError(
            f"No case belongs to the class '{empty[0]}'. The cohort's labels are: {found}. "
            f"Say which of them it holds, as in --data.classes '{{{empty[0]}: [LABEL, ...], ...}}'."
        )
    if len(names) < 2:
        raise InputError(
            f"A classifier needs two classes or more, but --data.classes and --data.exclude leave "
            f"{some(names) or 'none'}. The cohort's labels are: {found}."
        )
    names, positive = _positive_last(names, positive)

    kept, dropped = [], {}
    for case in cohort.cases:
        label = folded(case.label or "")
        if label in label_map:
            kept.append(replace(case, label=label_map[label]))
        elif label in PLACEHOLDERS:
            dropped[case.id] = "it has no label"
        else:
            cause = "is excluded" if label in excluded else "is not among the classes"
            dropped[case.id] = f"its label '{spelling[case.label or '']}' {cause}"
    return Task(replace(cohort, cases=tuple(kept)), names, positive, label_map, dropped)


def _label_map(classes: Mapping[str, Sequence[str]], unnamed: Sequence[str]) -> dict[str, str]:
    own = {folded(str(name)): str(name) for name in classes}
    if len(own) < len(classes):
        raise InputError(f"--data.classes names a class twice: {some(classes)}. Case does not tell classes apart.")
    label_map = dict(own)
    for name, labels in classes.items():
        for label in (folded(str(label)) for label in labels):
            if label not in own and label_map.setdefault(label, str(name)) != str(name):
                raise InputError(f"--data.classes puts '{label}' in both {label_map[label]} and {name}. Choose one.")
    if rest := label_map.pop(EVERY_OTHER_LABEL, None):
        return {folded(label): rest for label in unnamed} | label_map
    return label_map


def _positive_last(names: tuple[str, ...], positive: str | None) -> tuple[tuple[str, ...], str | None]:
    if len(names) > 2:
        if positive is not None:
            raise InputError(
                f"--data.positive is '{positive}', but there are {len(names)} classes ({some(names)}). "
                "Pass --data.positive null, or select or merge two with --data.classes."
            )
        return names, None
    for negative, candidate in (names, names[::-1]):
        if positive is not None and folded(candidate) == folded(str(positive)):
            return (negative, candidate), candidate
    cause = "Sensitivity needs a positive class" if positive is None else f"'{positive}' is not one of the classes"
    raise InputError(f"{cause}. Pass --data.positive {names[0]} or --data.positive {names[1]}.")
