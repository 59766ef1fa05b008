"""Keep the patients that a model learns from out of its figures, in a cohort's own split and in another cohort."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.labels import Task
from slicewise.cohorts.names import abridged, counted, patient_key
from slicewise.cohorts.splits import Groups, Split, k_folds, leaks, repeated_splits, require_classes
from slicewise.cohorts.tables import read_rows
from slicewise.errors import InputError
from slicewise.outputs import checksum

OnLeak = Literal["refuse", "drop", "resplit"]
WAYS_OUT = (
    "Pass --data.on_leak drop to leave out the leaked test cases, or --data.on_leak resplit to split afresh. "
    "Only to reproduce a published split, --data.allow_leaks true accepts the leak."
)
# The run of an adapted model has this file, with the IDs that the model had learned from before.
ADAPTED = "adapted.json"
# It stands among them for patients whose IDs were not at hand.
UNKNOWN = "(unknown)"
SEPARATE_IDS = "If the two cohorts number their patients separately, pass --data.separate_ids true."


def settle_leaks(
    splits: Sequence[Split], groups: Groups, on_leak: OnLeak, allow: bool, val: float, test: float, seed: int
) -> tuple[list[Split], dict[str, str], list[str]]:
    """The splits to use, the reason for each case that is not scored, and notices for the report.

    Splits that do not leak are kept as they are. `val`, `test` and `seed` are those of a fresh split.
    """
    found = list(dict.fromkeys(leak for split in splits for leak in leaks(split, groups)))
    cause = f"The cohort's own split leaks in {counted(len(found), 'place')}"
    if not found:
        return list(splits), {}, []
    if allow:
        notice = "The split divides patients or separates copies of an image, as was allowed."
        return list(splits), {}, [f"{notice} The figures may be too high."]
    if on_leak == "refuse":
        raise InputError(f"{cause}: {abridged(found, 3)}.\n{WAYS_OUT}")
    if on_leak == "resplit":
        cases, folds = splits[0].cases, len(splits)
        fresh = (
            k_folds(cases, groups, folds, val, seed)
            if folds > 1
            else repeated_splits(cases, groups, 1, val, test, seed)
        )
        return fresh, {}, [f"{cause}, so the cases were split afresh."]
    kept = [_without_leaked(split, groups) for split in splits]
    before, after = ({(case.id, split.fold) for split in each for case in split.cases} for each in (splits, kept))
    dropped = dict.fromkeys(sorted(case for case, _ in before - after), "not scored: it leaks across the split")
    return kept, dropped, [f"{cause}, so {counted(len(dropped), 'held-out case')} had to be left out."]


def trained_on(
    cohort: Cohort, groups: Groups, model: Path | Sequence[Case], separate_ids: bool
) -> tuple[set[str], str]:
    """The cases of the patients whose IDs a model's run trained or validated on, and a notice if there is need of one.

    Args:
        cohort: The cases to look through.
        groups: Each case's, as the audit gives it.
        model: Its model.ckpt, which holds no ID itself, or its run's folder, or the cases that it learned from.
        separate_ids: The user's word that equal IDs are different people.
    """
    own = cohort.patient_ids()
    trained = training_ids(model) if isinstance(model, Path) else {patient_key(case.patient) for case in model}
    if separate_ids:
        cause = "the cohorts were said to number their patients separately"
    elif trained is None:
        cause = "the model does not lie in its run's folder"
    elif not trained or not own:
        cause = f"{'this' if trained else 'the training'} cohort has none"
    else:
        seen = {groups[case] for case, patient in own.items() if patient_key(patient) in trained}
        cases = {case.id for case in cohort.cases if groups[case.id] in seen}
        found = f"{counted(len(cases), 'case')} had a training patient's ID. {SEPARATE_IDS} " * bool(cases)
        partial = "Not all of the adapted model's patients have a known ID, so another scan of one could go unnoticed."
        return cases, (found + partial * (UNKNOWN in trained)).strip()
    return set(), (
        f"Patient IDs could not be checked against those of training, because {cause}. Copies of training scans were "
        "looked for, but another scan of the same person would go unnoticed."
    )


def without_trained(
    task: Task, groups: Groups, recognised: Collection[str], model: Path | Sequence[Case], separate_ids: bool
) -> tuple[Task, list[str]]:
    """Another cohort's task less the cases `recognised` by their scans and those `trained_on`, and notices."""
    by_id, notice = trained_on(task.cohort, groups, model, separate_ids)
    seen = dict.fromkeys(sorted(by_id), "the model was trained on a patient with its ID")
    seen |= dict.fromkeys(sorted(recognised), "the model was trained on its patient's scans")
    unit, task = task.cohort.unit, task.with_cases(task.cohort.cases, seen)
    # Where the scans themselves show that it is the same cohort, the advice on numbering would mislead.
    notice = "" if by_id and by_id <= set(recognised) else notice
    if not task.cohort.cases:
        raise InputError(f"The model was trained on every {unit} of this cohort, so none can be scored. {notice}")
    whose = "whose patients" if task.cohort.patients_known else "that"
    left_out = f"Left out: {counted(len(seen), 'case')} {whose} the model was trained on." if seen else ""
    return task, list(filter(None, [left_out, notice]))


def _without_leaked(split: Split, groups: Groups) -> Split:
    trained = {groups[case.id] for case in split.train}
    used = trained | {groups[case.id] for case in split.val}
    val = tuple(case for case in split.val if groups[case.id] not in trained)
    test = tuple(case for case in split.test if groups[case.id] not in used)
    for name, before, after in (("validation", split.val, val), ("test", split.test, test)):
        require_classes(after, before, f"Without the leaked cases, the {name} part", "Pass --data.on_leak resplit.")
    return replace(split, val=val, test=test)


def run_of(model: Path) -> Path | None:
    """The run's folder that a model file lies in, or that stands for it."""
    model = model.resolve()
    run = model if model.is_dir() else model.parent
    if model not in (run, run / "model.ckpt") or not (run / "splits.csv").is_file():
        return None
    # Another run's model may have been copied in, and the splits would then say nothing of it.
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((run / "provenance.json").read_bytes())["files"]["model.ckpt"] != checksum(run / "model.ckpt"):
            return None
    return run


def training_ids(model: Path) -> set[str] | None:
    """The keys of the IDs in the run's splits.csv: none if its cohort had no IDs, and None if there is no run."""
    if (run := run_of(model)) is None:
        return None
    rows = [row for row in read_rows(run / "splits.csv").rows.values() if row.get("split") in ("train", "val")]
    known = True
    with suppress(OSError, ValueError):
        known = json.loads((run / "metrics.json").read_bytes()).get("patients_known", True)
    own = {patient_key(row["patient"]) for row in rows if known or row["patient"] != row["case"]}
    if (run / ADAPTED).is_file():
        try:
            own |= set(json.loads((run / ADAPTED).read_bytes())["earlier_patients"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{run / ADAPTED} is damaged. Restore it, or adapt the model again.") from error
    return own if rows else None
