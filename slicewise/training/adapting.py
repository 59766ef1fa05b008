"""`adapt`: a finished model and a few labelled local cases in, a model for that hospital out."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.leaks import ADAPTED, UNKNOWN, training_ids
from slicewise.cohorts.names import abridged, counted
from slicewise.cohorts.splits import Split, inner_folds
from slicewise.cohorts.tables import write_table
from slicewise.console import say
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.errors import InputError
from slicewise.evaluation import runs
from slicewise.evaluation.answers import Answers
from slicewise.evaluation.comparison import Comparison
from slicewise.evaluation.intervals import estimates
from slicewise.evaluation.metrics import headline
from slicewise.evaluation.results import Results
from slicewise.evaluation.wording import NAMES, number, with_interval
from slicewise.evaluation.writing import write_json
from slicewise.inference.model import Model, load_model
from slicewise.inference.network_scorer import NetworkScorer
from slicewise.lightning_modules.classifier import familiarity_of
from slicewise.training.methods import methods
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe
from slicewise.training.refitting import refitted
from slicewise.training.run_folder import MODEL, Run, claimed
from slicewise.training.scoring import prediction_row, report, score
from slicewise.training.testing import another_cohort
from slicewise.training.tracking import Tracker

FOLDS = 5
# The patients of a class that it takes to learn it at all, and to be fairly sure of the result.
FEWEST_PATIENTS, ENOUGH_PATIENTS = 3, 5
# The head is refitted to this many cases. Each one's gradient is held in memory.
HEAD_CASES = range(10, 201)


def adapt(recipe: Recipe) -> Run:
    """Adapt the model of `ckpt_path` to the recipe's cohort, and cross-validate doing so."""
    path, sensitivity = recipe.config.ckpt_path, recipe.config.model.sensitivity
    model = load_model(path, "cpu")
    if "model.sensitivity" not in recipe.flags:
        sensitivity = model.calibrations[0].sensitivity
    if sensitivity and len(model.classes) > 2:
        raise InputError(f"--model.sensitivity needs two classes, and the model has {len(model.classes)}. Omit it.")
    if isinstance(model.scorer, NetworkScorer):
        model = replace(model, scorer=replace(model.scorer, cached=True))
    cohort = _learnable(another_cohort(model, recipe.data, path))
    kept = why_head_is_kept(model, cohort.cases, sensitivity)
    folds = enumerate(inner_folds(cohort.cases, cohort.audit.groups, FOLDS, recipe.seed), 1)
    splits = [Split(str(number), train, (), test) for number, (train, test) in folds]
    with ExitStack() as stack:
        ranks = stack.enter_context(Ranks(recipe.trainer))
        folder = stack.enter_context(claimed("adapt", recipe, cohort, splits, ranks))
        cohort.prepare(ranks)
        say(f"The head is kept, because {kept}." if kept else "The head is refitted too.")
        if model.threshold is not None:
            aim = f"is set for a sensitivity of {sensitivity}" if sensitivity else "balances the two errors"
            say(f"The threshold {aim}. --model.sensitivity changes that.")
        parts = [cohort.cases, *(split.train for split in splits)]
        final, *models = refitted(model, cohort, parts, not kept, sensitivity)
        earlier = (training_ids(path) or {UNKNOWN}) | (set() if cohort.task.cohort.patient_ids() else {UNKNOWN})
        write_json({"earlier_patients": sorted(earlier)}, folder / ADAPTED)
        _knowing(final, cohort).save(folder / MODEL)
        results = score(
            recipe,
            cohort,
            {split.fold: (each, split.test) for split, each in zip(splits, models, strict=True)},
            title=f"{' / '.join(model.classes)}: adapted, and cross-validated on the local cohort",
            methods=methods("adapt", cohort, kept=kept, splits=splits, model=final, sensitivity=sensitivity),
            details={"threshold": final.threshold, "head_refitted": not kept},
        )
        results = _with_before(results, model, cohort, splits, folder, recipe.config.report, sensitivity)
        run = report(results, folder, recipe, Tracker(recipe))
        say(f"Model: {folder / MODEL}")
        return run


def why_head_is_kept(model: Model, cases: Sequence[Case], sensitivity: float | None = None) -> str:
    """Why only the calibration and threshold can be refitted, or ""."""
    reasons = {
        "the model is a forest": not isinstance(model.scorer, NetworkScorer),
        "the covariates' weights rest on it": model.covariates,
        "a sensitivity cannot be set on cases that it has learned": sensitivity,
        "a class has no case to learn from": len({case.label for case in cases}) < len(model.classes),
        f"refitting it takes {HEAD_CASES[0]} to {HEAD_CASES[-1]} cases": len(cases) not in HEAD_CASES,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _learnable(cohort: PreparedCohort) -> PreparedCohort:
    """The cohort less the classes that have too few patients, with notices of what is thin."""
    task, unit = cohort.task, cohort.task.cohort.unit
    patients = Counter(label for label, _ in {(case.label, cohort.audit.groups[case.id]) for case in cohort.cases})
    tally = ", ".join(f"{name} has {counted(patients[name], unit)}" for name in task.classes)
    rare = [name for name in task.classes if patients[name] < FEWEST_PATIENTS]
    if len(task.classes) - len(rare) < 2:
        raise InputError(
            f"The cohort has too few {unit}s to adapt to: {tally}. Two classes need at least {FEWEST_PATIENTS} each, "
            f"and {ENOUGH_PATIENTS} are better. Label more, or score the model as it is with `slicewise test`. "
            + " ".join(cohort.notices)
        )
    if rare:
        cohort.notices.append(f"Too few {unit}s to adapt or score {abridged(rare)}: {tally}.")
    if any(FEWEST_PATIENTS <= count < ENOUGH_PATIENTS for count in patients.values()):
        cohort.notices.append(f"Too few {unit}s to be sure of the result: {tally}. Aim for {ENOUGH_PATIENTS} or more.")
    dropped = {case.id: f"its class has too few {unit}s" for case in cohort.cases if case.label in rare}
    return replace(cohort, task=task.with_cases(cohort.cases, dropped))


def _knowing(model: Model, cohort: PreparedCohort) -> Model:
    """The model with the cohort's scans and labels among those that it knows."""
    usual, task = model.familiarity, cohort.task
    local = familiarity_of(cohort, cohort.cases, model.scorer if any(usual.features) else None)
    learned = {label: name for label, name in task.label_map.items() if name in task.classes}
    return replace(
        model,
        # A label means what it does at this hospital, but one that was only left out of adapting is still known.
        label_map=task.label_map | model.label_map | learned,
        synthetic=model.synthetic or task.cohort.synthetic,
        familiarity=replace(usual, local=(*usual.local, local)),
        seen=np.unique(np.concatenate([model.seen, cohort.audit.fingerprints(cohort.cases)]), axis=0),
    )


def _with_before(
    results: Results,
    model: Model,
    cohort: PreparedCohort,
    splits: Sequence[Split],
    folder: Path,
    page: bool,
    sensitivity: float | None,
) -> Results:
    """The results beside those of the model as it was, whose predictions are written."""
    rows, warnings = [], Counter[str]()
    for split in splits:
        for case in split.test:
            answer = model.predict_slices(case, cohort.slices(case), warn=True)
            warnings.update(filter(None, [answer.warning]))
            rows.append(prediction_row(case, split.fold, answer.predicted, answer.probabilities))
    for warning, count in warnings.most_common(1):
        cohort.notices.append(
            f"The earlier model warned of {warnings.total()} of the {len(rows)} cases, and of {count} with "
            f'"{warning}" The new one takes such scans for usual, so check that they are of the right sequence.'
        )
    write_table(rows, folder / "predictions-before.csv")
    facts = results.positive, results.synthetic, results.patients_known
    frames = {"before": pd.DataFrame(rows), "after": results.predictions}
    both = Comparison([runs.Run(name, Answers.from_frame(frames[name], model.classes), *facts) for name in frames])
    if page:
        both.write_page(folder / "comparison.html")
    figures = {run.name: headline(estimates(run.answers), run.positive) for run in both.runs}
    figures["gain"] = gain = both.differences["after"]
    changes = ", ".join(
        f"{NAMES[name]} from {' to '.join(number(name, figures[when][name]['value']) for when in frames)}"
        for name in (*(each for each in both.metrics if each != "balanced_accuracy"), "balanced_accuracy")
    )
    balanced = gain["balanced_accuracy"]
    # A threshold that is set for a sensitivity gives up balanced accuracy on purpose.
    advice = " That is no gain, so keep the earlier model." * (not sensitivity and (balanced["value"] or 0) <= 0)
    change = with_interval("balanced_accuracy", balanced, difference=True)
    more = " comparison.html has both models side by side." * page
    cohort.notices.insert(0, f"Adapting took {changes}. The last is a change of {change} points.{advice}{more}")
    return replace(results, details={**results.details, "adaptation": figures})
