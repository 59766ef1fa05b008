"""From the labels that a cohort has to the classes that a recipe asks for. No label is placed by a guess."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Self

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.names import abridged, counted, folded, label_key, natural_order, tally, usual_spellings
from slicewise.console import say
from slicewise.errors import InputError

Classes = Sequence[str] | Mapping[str, Sequence[str]] | None

EVERY_OTHER_LABEL = ANY_CLASS = "*"
# In place of a class's name, this leaves the labels out.
EXCLUDE = "exclude"
# What people type for "not known". These join a class only by name, lest `*` turn them into tumours.
PLACEHOLDERS = frozenset({"", "-", "--", "?", "#n/a", "n/a", "na", "nan", "null", "missing", "pending", "unknown"})
NUMBER = re.compile(r"[-+<>]?\d*[.,]?\d+(e[-+]?\d+)?(y|yrs?|years?|months?|days?|[cm]m3?|ml|cc|kg|%|\+)?")
# How studies name the class that lacks what they look for. It only settles which class sensitivity refers to.
NEGATIVE = re.compile(
    r"\b(no(t|n\w*|rmal\w*|(tumou?r|lesion|cancer)s?)?|without\w*|healthy\w*|controls?|hc|benign|lgg|low(er|grade)?"
    r"|absent|neg(ative)?|intact|un(methylated|mutated))\b|(wild|wildtype|wt|free)\b|-$"
)
MOST_CODES = 12
LABELS_SHOWN = 20


@dataclass(frozen=True)
class Task:
    """A cohort with the classes to tell apart.

    Args:
        cohort: The selected cases, each labelled with its class.
        classes: In the order of a model's outputs. Two classes are (negative, positive).
        positive: The class that sensitivity refers to, where there are two.
        label_map: The class, or `EXCLUDE`, for the `label_key` of each label that the recipe lists or the cohort has.
        dropped: Why each of the other cases is left out, by case ID.
        labels: The label that each case came with, by case ID.
        marks: The rows of the review that has been applied, by case ID.
    """

    cohort: Cohort
    classes: tuple[str, ...]
    positive: str | None
    label_map: dict[str, str]
    dropped: dict[str, str]
    labels: Mapping[str, str] = field(default_factory=dict)
    marks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def with_cases(self, cases: Sequence[Case], dropped: Mapping[str, str] | None = None) -> Self:
        """The task with these cases, less those that `dropped` gives a reason for."""
        kept = tuple(case for case in cases if case.id not in (dropped or ()))
        return replace(self, cohort=replace(self.cohort, cases=kept), dropped={**self.dropped, **(dropped or {})})

    def label_counts(self) -> dict[str, dict[str, int]]:
        """For each class, how many of its cases came with each label. `EXCLUDE` has the labels that are left out."""
        used = {case.id for case in self.cohort.cases}
        counts = {name: Counter[str]() for name in (*self.classes, EXCLUDE)}
        for case, label in self.labels.items():
            name = self.label_map.get(label_key(label), EXCLUDE)
            if name == EXCLUDE or case in used:
                counts[name][label or "(blank)"] += 1
        return {name: dict(labels.most_common()) for name, labels in counts.items() if labels}

    def describe(self) -> str:
        """The size of the cohort, then a line for each class with all of its labels."""
        lines = [f"Cohort: {self.cohort.size}" + (f", and {len(self.dropped)} left out" if self.dropped else "")]
        for name, labels in self.label_counts().items():
            made_of = "" if set(labels) == {name} else f" ({', '.join(f'{k}: {n}' for k, n in labels.items())})"
            role = ", positive" if name == self.positive else ""
            lines.append(f"  {'left out' if name == EXCLUDE else name}: {sum(labels.values())}{made_of}{role}")
        return "\n".join(lines)


def assign_classes(
    cohort: Cohort, classes: Classes = None, exclude: Sequence[str] = (), positive: str | None = None
) -> Task:
    """Merge and select labels. Case and separators never count.

    Args:
        cohort: Labelled cases.
        classes: None makes a class of each label, and a list selects labels. A dict gives each class the labels that it
            merges, and `exclude` those to leave out. It has to place every label, by name or with `"*"` for every
            other one. Its labels need not occur, and a class that has no case is dropped.
        exclude: Labels to leave out, wherever `classes` puts them.
        positive: Required with two classes. "*" takes the second, unless only that has a `NEGATIVE` name, and is passed
            over with more.
    """
    labels = _labels(cohort)
    if classes is None:
        unwanted = PLACEHOLDERS.union(map(label_key, exclude))
        refuse_measurements(wanted := [label for label in labels.values() if label_key(label) not in unwanted])
        classes = sorted(set(wanted), key=folded)
    asked = [name.strip() for name in classes if label_key(name) != EXCLUDE]
    label_map = _completed(_label_map(classes, exclude), labels, asked, 2)
    filled = {label_map.get(label_key(label)) for label in labels.values()}
    names = tuple(name for name in asked if name in filled)
    found = f"The cohort's labels are: {tally(filter(None, labels.values()), LABELS_SHOWN) or 'none'}."
    if (empty := [name for name in asked if name not in filled]) and (
        len(names) < 2 or not isinstance(classes, Mapping)
    ):
        raise InputError(
            f"No case belongs to the class '{empty[0]}', under --data.classes and --data.exclude. {found} "
            f"Say which of them it holds, as in --data.classes '{{{empty[0]}: [LABEL, ...], ...}}'."
        )
    if len(names) < 2:
        raise InputError(f"A classifier needs two classes or more. Check --data.classes and --data.exclude. {found}")
    label_map = {label: name if name in names else EXCLUDE for label, name in label_map.items()}
    return _task(cohort, _positive_last(names, positive, label_map), label_map, labels)


def in_model_classes(
    cohort: Cohort,
    names: Sequence[str],
    label_map: Mapping[str, str],
    classes: Classes = None,
    exclude: Sequence[str] = (),
) -> Task:
    """A cohort under a trained model's classes, some of which may have no case.

    The model's `label_map` places the labels that `classes` and `exclude` (see `assign_classes`) do not.
    """
    labels, given = _labels(cohort), _label_map(classes or {}, exclude)
    known = {label_key(label): name for label, name in label_map.items()}
    meant = known | {label_key(name): name for name in (*names, EXCLUDE)}
    present = {label_key(label) for label in labels.values()} | {EVERY_OTHER_LABEL}
    for label, name in given.items():
        if label in present and name != EXCLUDE and meant.get(label_key(name)) not in names:
            raise InputError(
                f"--data.classes names '{name}', but the model's classes are {abridged(names, LABELS_SHOWN)}."
            )
    given = {label: meant.get(label_key(name), EXCLUDE) for label, name in given.items()}
    if EVERY_OTHER_LABEL in given:
        selecting = classes and not isinstance(classes, Mapping)
        known = {label: name for label, name in known.items() if name != EXCLUDE and not selecting}
    task = _task(cohort, tuple(names), _completed(known | given, labels, names, 1), labels)
    if not task.cohort.cases:
        raise InputError(
            f"The model's classes are {abridged(names)}, but the cohort's labels are {tally(labels.values())}. "
            f"Say which is which, as in --data.classes '{{{names[0]}: [LABEL, ...], ...}}'."
        )
    return task


def require_known_labels(
    cohort: Cohort, classes: Classes = None, exclude: Sequence[str] = (), model_classes: Collection[str] = ()
) -> None:
    """Refuse a label that the user typed and that no case has. A recipe's labels need not occur, so pass none of them.

    A class's name counts as a label where the class lists none, unless it is one of a trained model's classes.
    """
    present = {label_key(label): label for label in _labels(cohort).values() if label}
    exempt = {EVERY_OTHER_LABEL, EXCLUDE, *present}
    empty_classes = {label_key(name) for name in model_classes if isinstance(classes, Mapping)}
    named = [
        label
        for name, merged in _as_mapping(classes or {}).items()
        for label in merged or [name] * (label_key(name) not in empty_classes)
    ]
    for flag, typed in (("classes", named), ("exclude", exclude)):
        if unknown := [label for label in typed if label_key(label) not in exempt]:
            nearest = get_close_matches(label_key(unknown[0]), present, 1, cutoff=0.75)
            found = abridged(sorted(present.values(), key=natural_order), LABELS_SHOWN) or "none"
            hint = f"The nearest is '{present[nearest[0]]}'" if nearest else f"The cohort's labels are: {found}"
            bare = flag == "classes" and isinstance(classes, Mapping) and unknown[0] in classes
            what = f"gives the class '{unknown[0]}' none of the cohort's labels" if bare else f"names '{unknown[0]}'"
            cause = "and no case has its name" if bare else "but no case has that label"
            raise InputError(f"--data.{flag} {what}, {cause}. {hint}. Correct it, or take it out.")


def refuse_measurements(labels: Iterable[str | None], if_codes: str = "list them all in --data.classes") -> None:
    """Refuse labels, one a case, that are measurements such as ages or volumes. A few numbers are codes of classes."""
    keys = [key for label in labels if (key := label_key(label or "")) not in PLACEHOLDERS]
    numbers = [key for key in keys if NUMBER.fullmatch(key)]
    values = sorted(set(numbers), key=natural_order)
    mostly_unique = len(values) > max(len(numbers) / 2, 5)
    if 2 * len(numbers) > len(keys) and (len(values) > MOST_CODES or mostly_unique):
        raise InputError(
            f"The labels look like measurements, not classes: {len(keys)} cases have {len(values)} different numbers "
            f"({abridged(values, 5)}), and each would be a class. slicewise only classifies: regression and survival "
            "analysis are out of its scope. Name the column of classes with --data.label_column (--label_column "
            f"outside training), or add one that holds ranges. If they are codes, {if_codes}."
        )


def _labels(cohort: Cohort) -> dict[str, str]:
    spelling = usual_spellings(case.label or "" for case in cohort.cases)
    return {case.id: spelling[case.label or ""] for case in cohort.cases}


def _as_mapping(classes: Sequence[str] | Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[str]]:
    if isinstance(classes, Mapping):
        return classes
    return {name: [] for name in classes} | {EXCLUDE: [EVERY_OTHER_LABEL]}


def _label_map(classes: Sequence[str] | Mapping[str, Sequence[str]], exclude: Sequence[str]) -> dict[str, str]:
    """What the settings say of each label that they name. A class holds its own name, unless another lists it."""
    if len({label_key(name) for name in classes}) < len(classes):
        raise InputError(f"--data.classes names a class twice: {abridged(classes)}. Case and separators do not count.")
    own, listed = dict[str, str](), dict[str, str]()
    for given, labels in _as_mapping(classes).items():
        name = own[label_key(given)] = EXCLUDE if label_key(given) == EXCLUDE else given.strip()
        for label in labels or [given]:
            if (other := listed.setdefault(label_key(label), name)) != name:
                raise InputError(f"--data.classes puts '{label}' in both {other} and {name}. Choose one.")
    return own | listed | {label_key(label): EXCLUDE for label in exclude}


def _completed(
    label_map: Mapping[str, str], labels: Mapping[str, str], names: Sequence[str], least: int
) -> dict[str, str]:
    """The map with every label of the cohort and no `*`. At least `least` of the classes will need a case."""
    placed = dict(label_map)
    rest = placed.pop(EVERY_OTHER_LABEL, None)
    named = PLACEHOLDERS.union(placed)
    others = [label for label in labels.values() if label_key(label) not in named]
    if rest != EXCLUDE:
        refuse_measurements(others)
    if others and rest is None:
        cause = f"No class lists the label of {counted(len(others), 'case')}: {tally(others, LABELS_SHOWN)}."
        raise InputError(f"{cause} {_way_out(placed, set(labels.values()), names, set(others), least)}")
    return placed | {label_key(label): rest or EXCLUDE for label in others}


def _way_out(placed: Mapping[str, str], labels: set[str], names: Sequence[str], others: set[str], least: int) -> str:
    """A flag that leaves the other labels out or, where too few classes would be left, one to fill in."""
    codes = {label for label in labels if NUMBER.fullmatch(label_key(label))}
    doubt = ""
    if codes & others and codes - others and {label_key(code) for code in codes - others} <= {"0", "1"}:
        listed = abridged(sorted(codes, key=natural_order))
        doubt = f"The codes {listed} could mean anything: only 0 and 1 alone are plain. "
        others = others | codes
    ordered = sorted(labels - others, key=natural_order)
    mapping = {name: [label for label in ordered if placed.get(label_key(label)) == name] for name in (*names, EXCLUDE)}
    excluded = mapping.pop(EXCLUDE)
    if len(filled := {name: merged for name, merged in mapping.items() if merged}) < least:
        empty = abridged(name for name in names if name not in filled)
        advice = f"No label is known to mean {empty}. Put yours in place of LABEL, or name classes of your own"
        mapping = {name: merged or ["LABEL"] for name, merged in mapping.items()}
    else:
        advice = "This flag leaves them out. To use a label, move it from `exclude` to its class"
        mapping = filled if len(filled) > 1 else mapping
        excluded += sorted(others) if len(others) <= LABELS_SHOWN else [EVERY_OTHER_LABEL]
    # JSON is YAML in which every label stays text.
    flag = json.dumps(mapping | ({EXCLUDE: excluded} if excluded else {}), ensure_ascii=False)
    return f"{doubt}{advice}:\n  --data.classes {shlex.quote(flag)}"


def _task(cohort: Cohort, names: tuple[str, ...], label_map: dict[str, str], labels: Mapping[str, str]) -> Task:
    cases = [replace(case, label=label_map.get(label_key(labels[case.id]), EXCLUDE)) for case in cohort.cases]
    reasons = {
        label: "it has no label" if label_key(label) in PLACEHOLDERS else f"its label '{label}' is left out"
        for label in set(labels.values())
    }
    dropped = {case.id: reasons[labels[case.id]] for case in cases if case.label == EXCLUDE}
    return Task(cohort, names, names[1] if len(names) == 2 else None, label_map, {}, labels).with_cases(cases, dropped)


def _positive_last(names: tuple[str, ...], positive: str | None, label_map: Mapping[str, str]) -> tuple[str, ...]:
    if len(names) > 2:
        if positive not in (None, ANY_CLASS):
            raise InputError(
                f"--data.positive is '{positive}', but there are {len(names)} classes ({abridged(names)}). "
                "Pass --data.positive null, or select or merge two with --data.classes."
            )
        return names
    if positive == ANY_CLASS:
        other, chosen = sorted(names, key=lambda name: not NEGATIVE.search(folded(name.replace("_", " "))))
        say(f"Sensitivity refers to {chosen}, going by the names. To change that: --data.positive {shlex.quote(other)}")
        return other, chosen
    meant = {**label_map, **{label_key(name): name for name in names}}.get(label_key(positive or ""))
    if positive is not None and meant in names:
        return names if meant == names[1] else names[::-1]
    cause = "Sensitivity needs a positive class" if positive is None else f"'{positive}' is not one of the classes"
    raise InputError(
        f"{cause}. Pass --data.positive {shlex.quote(names[0])} or --data.positive {shlex.quote(names[1])}."
    )
