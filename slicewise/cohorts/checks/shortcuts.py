"""Labels that can be told from how a scan was made, or from another column, without looking at the brain."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from slicewise.cohorts.checks.findings import Finding
from slicewise.cohorts.checks.profiles import Profile
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.covariates import is_missing, number, numbers
from slicewise.cohorts.names import folded, sizes, tally

# These say how a scan was made. Any other column is taken to say something of the patient.
COLUMNS = (
    *("site", "centre", "center", "institution", "hospital", "source", "dataset"),
    *("scanner", "manufacturer", "vendor", "field_strength"),
)
# A shortcut tells some class from the rest with this balanced accuracy, and shuffled labels rarely do as well.
LEAST_ACCURACY = 0.7
SIGNIFICANCE = 0.01
SHUFFLES = 499
MOST_TALLIED = 8
# Measurements are also tried in this many ranges, since no two scans need share a value.
RANGES = (2, 4)
LOOKING_AWAY = "A model can score well here without looking at the disease."
AS_COVARIATE = "If it is known before the label is, --data.covariates shows what the images add to it."


def shortcut_findings(
    cases: Sequence[Case], profiles: Mapping[str, Mapping[str, Profile]], groups: Mapping[str, str]
) -> Iterator[Finding]:
    """One warning for each trait that predicts the label on its own."""
    # A patient's many slices are one piece of evidence.
    usable = sorted((case for case in cases if case.label and case.id in profiles), key=lambda case: case.id)
    units = list({(groups[case.id], case.label): case for case in usable}.values())
    classes, labels = np.unique([case.label or "" for case in units], return_inverse=True)
    if len(classes) < 2:
        return
    for trait, values, measures in _traits(units, profiles):
        codings = [np.unique(values, return_inverse=True)[1]]
        for measure in measures:
            codings += [_in_ranges(measure, count) for count in RANGES]
        accuracies = _accuracies(codings, labels, len(classes))
        if accuracies.max() >= LEAST_ACCURACY and _beats_chance(codings, labels, len(classes), accuracies.max()):
            what = "the classes apart" if len(classes) == 2 else f"class {classes[accuracies.argmax()]} from the rest"
            tells = f"alone tells {what} with a balanced accuracy of {accuracies.max():.0%} (chance is 50%)."
            kind, summary = "shortcut", f"Shortcut: {trait} {tells} {LOOKING_AWAY}"
            if trait.startswith("`"):
                kind, summary = "predictive column", f"The column {trait} {tells} {AS_COVARIATE}"
            lines = (f"{name}: {_described(values[labels == index].tolist())}" for index, name in enumerate(classes))
            yield Finding("warning", kind, summary, detail="\n".join(lines))


def _traits(
    cases: Sequence[Case], profiles: Mapping[str, Mapping[str, Profile]]
) -> Iterator[tuple[str, np.ndarray, list[np.ndarray]]]:
    """Each trait's name, its value in each case as text, and the numbers behind that."""
    for name in sorted({name for case in cases for name in case.columns}):
        cells, of_scan = [case.columns.get(name, "") for case in cases], name.replace(" ", "_") in COLUMNS
        values = np.array(["unknown" if is_missing(cell) else folded(cell) for cell in cells])
        found = np.array([number(cell) for cell in cells], float)
        measures = [] if of_scan or np.isnan(found).all() else [found]
        yield name.replace("_", " ") if of_scan else f"`{name}`", values, measures
    yield "which modalities are missing", np.array(["+".join(sorted(case.images)) for case in cases]), []

    # Sizes are those of the commonest modality, or they would only repeat which modalities a case has.
    usual = Counter(modality for case in cases for modality in sorted(case.images))
    scans = [profiles[case.id][max(sorted(case.images), key=usual.__getitem__)] for case in cases]
    spacings = np.array([scan.spacing for scan in scans]).round(2)
    shapes = np.array([scan.shape for scan in scans])
    # Slices are stacked along the coarsest axis, or the last of equals.
    across = [
        scan.shape.index(1) if scan.is_2d else 2 - int(np.argmax(row[::-1]))
        for scan, row in zip(scans, spacings, strict=True)
    ]
    planes = np.array([np.delete(shape, axis) for shape, axis in zip(shapes, across, strict=True)])
    counts = shapes[np.arange(len(scans)), across]
    yield "image size", _as_text(planes), [planes.prod(axis=1)]
    yield "spacing", _as_text(spacings), [spacings.min(axis=1), spacings.max(axis=1)]
    yield "slice count", counts.astype(str), [counts]


def _as_text(rows: np.ndarray) -> np.ndarray:
    return np.array([sizes(row) for row in rows.tolist()])


def _in_ranges(measure: np.ndarray, count: int) -> np.ndarray:
    ranges = np.searchsorted(np.nanquantile(measure, np.arange(1, count) / count), measure)
    return np.where(np.isnan(measure), count, ranges)


def _described(cells: Sequence[str]) -> str:
    if len(set(cells)) <= MOST_TALLIED or (values := numbers(cells)) is None:
        return tally(cells, MOST_TALLIED)
    return f"median {np.nanmedian(values):g}, from {np.nanmin(values):g} to {np.nanmax(values):g}"


def _accuracies(codings: Sequence[np.ndarray], labels: np.ndarray, classes: int) -> np.ndarray:
    """For each class against the rest, the best balanced accuracy of a vote among other cases with the same code."""
    best = np.zeros(classes)
    for codes in codings:
        inside = np.bincount(codes * classes + labels, minlength=(codes.max() + 1) * classes).reshape(-1, classes)
        outside = inside.sum(axis=1, keepdims=True) - inside
        best = np.maximum(best, (_recall(inside, outside) + _recall(outside, inside)) / 2)
    return best


def _recall(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The share of `own`, (codes, classes) counts, that is called rightly when left out. A tie counts half."""
    margin = (own - 1) * other.sum(axis=0) - other * (own.sum(axis=0) - 1)
    return np.asarray((own * (np.sign(margin) + 1) / 2).sum(axis=0) / own.sum(axis=0))


def _beats_chance(codings: Sequence[np.ndarray], labels: np.ndarray, classes: int, accuracy: float) -> bool:
    rng = np.random.default_rng(0)
    as_good = sum(_accuracies(codings, rng.permutation(labels), classes).max() >= accuracy for _ in range(SHUFFLES))
    return bool((as_good + 1) / (SHUFFLES + 1) <= SIGNIFICANCE)
