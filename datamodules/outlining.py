"""Splits in which the model that outlines a fold's cases has not seen that fold's test patients."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slicewise.cohorts.labels import Task
from slicewise.cohorts.leaks import ADAPTED, SEPARATE_IDS, run_of, trained_on
from slicewise.cohorts.names import abridged, counted, patient_key
from slicewise.cohorts.splits import Split, leaks, require_classes
from slicewise.cohorts.tables import read_table
from slicewise.console import say
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.errors import InputError
from slicewise.inference.masking import OutlineMasks

FIX = "Name a model of other patients, or the run of a network on this cohort with the same command and folds."


def to_outline(task: Task, described: str, masks: OutlineMasks) -> Task:
    """The task without its own masks, and less the cases that lack the modality to describe or those to outline on."""
    cases, sources = task.cohort.cases, list(masks.modalities.values())
    unused = " The cohort's own masks are not used." * any(case.mask for case in cases)
    say(f"Outlines: drawn on {abridged(sources)} by a network.{unused}")
    lacking = {
        case.id: f"it has no {' or '.join(wanted)} image"
        for case in cases
        for wanted in (sources, [described])
        if not case.images.keys() & wanted
    }
    return task.with_cases([replace(case, mask=None, mask_scheme=None) for case in cases], lacking)


def fair_splits(
    splits: Sequence[Split],
    cohort: PreparedCohort,
    masks: OutlineMasks,
    path: Path,
    separate_ids: bool,
    count: int | None,
) -> tuple[list[Split], str]:
    """The splits as they are if the model at `path` has seen no test patient, else those of its run, and a notice.

    It would not do to outline each case by the fold that tested it. The training cases' outlines would then come from
    models that learned the test patients' labels. `count` is how many splits there must be, or None for any but one.
    """
    by_id, notice = trained_on(cohort.task.cohort, cohort.audit.groups, path, separate_ids)
    recognised = cohort.audit.recognised(cohort.cases, masks.model.seen)
    if not (seen := (recognised | by_id) & {case.id for split in splits for case in split.test}):
        return list(splits), notice and f"Outlines: {notice}"

    def refusal(cause: str) -> InputError:
        return InputError(
            f"--forest.outlines would leak: {path} learned from the patients of {counted(len(seen), 'test case')} "
            f"({abridged(sorted(seen), 3)}), and {cause}. {FIX} {'' if recognised else SEPARATE_IDS}"
        )

    if (run := run_of(path)) is None:
        raise refusal("it does not lie in its run's folder, which tells each fold's patients")
    if (run / ADAPTED).is_file():
        raise refusal("it was adapted, so its run does not tell each fold's patients")
    rows, known, taken = read_table(run / "splits.csv"), set(), []
    with suppress(OSError, ValueError, KeyError):
        known = set(json.loads((run / "provenance.json").read_bytes())["scans"].split())
    # An ID alone proves nothing: the cohort may have been numbered afresh.
    if other := [case.id for case in cohort.cases if known.isdisjoint(cohort.named_scans(case))]:
        raise refusal(f"its run does not record the same scans under the names {abridged(other, 3)}")
    for index, (fold, own) in enumerate(rows.groupby("fold", sort=False)):
        part = dict(zip(own["case"], own["split"], strict=True))
        train = tuple(case for case in cohort.cases if part.get(case.id) in ("train", "val"))
        test = tuple(case for case in cohort.cases if part.get(case.id) == "test")
        require_classes(train, cohort.cases, f"The training part of the outlining run's fold {fold}", FIX)
        taken.append(Split(str(fold), train, (), test, outline_fold=index))
        learned = set(own["patient"][own["split"] != "test"].map(patient_key))
        if leaks(taken[-1], cohort.audit.groups) or learned & {patient_key(case.patient) for case in test}:
            raise refusal(f"its fold {fold} divides a patient or separates copies of a scan")
    if len(taken) != count if count else len(taken) == 1:
        raise refusal(f"its run has {counted(len(taken), 'split')} where this one has {len(splits)}")
    tested = [{frozenset(case.id for case in split.test) for split in each} for each in (splits, taken)]
    if splits[0].column and tested[0] != tested[1]:
        raise refusal(f"its run was not divided by the `{splits[0].column}` column")
    return taken, (
        "The splits are those of the outlining run, in the place of any that were asked for, with no validation part. "
        "Each fold's cases were all outlined by that fold's network, which had not seen its test patients."
    )
