"""`validate` and `test`: score a finished model on its run's own cases, or on another cohort."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from slicewise.cohorts.labels import EVERY_OTHER_LABEL, in_model_classes
from slicewise.cohorts.leaks import run_of
from slicewise.cohorts.names import abridged, column_key
from slicewise.cohorts.splits import Split
from slicewise.cohorts.tables import read_table
from slicewise.console import say
from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.outlining import to_outline
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.datamodules.selection import checked
from slicewise.errors import InputError
from slicewise.evaluation.runs import read_data_settings
from slicewise.inference.model import Model, load_model
from slicewise.inference.network_scorer import NetworkScorer
from slicewise.training.methods import methods
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe
from slicewise.training.run_folder import SPLITS, VALIDATION, Run, claimed, folder_of
from slicewise.training.scoring import encode_ahead, report, score
from slicewise.training.tracking import Tracker

HOPEFUL = "The model was tuned and calibrated on these cases, so the figures are too hopeful. Report `test`'s."


def evaluate(command: str, recipe: Recipe, external: bool) -> Run:
    """Score the model of `ckpt_path` on the recipe's cohort: all of it if that is `external`, else the run's part."""
    path, part = recipe.config.ckpt_path, "test" if command == "test" else "val"
    with ExitStack() as stack:
        ranks, tracker = stack.enter_context(Ranks(recipe.trainer)), Tracker(recipe)
        model = load_model(path, str(ranks.device))
        if external:
            cohort = another_cohort(model, recipe.data, path)
            splits = [Split("1", (), (), cohort.cases)]
        else:
            cohort, splits = _own_cases(model, recipe.data, folder_of(path), part)
        folder = stack.enter_context(claimed(command, recipe, cohort, splits, ranks))
        cohort.prepare(ranks)
        if ranks.world_size > 1 and isinstance(model.scorer, NetworkScorer):
            model = replace(model, scorer=replace(model.scorer, cached=True))
        folds = {split.fold: (model if external else model.fold(n), split.test) for n, split in enumerate(splits)}
        if ranks.world_size > 1:
            encode_ahead(cohort, [(each.scorer, cases) for each, cases in folds.values()], ranks)
        ranks.finish()
        if not ranks.is_global_zero:
            return Run(folder)
        stack.enter_context(tracker.open(folder, list(folds), True))
        kind = "another cohort" if external else f"its run's {'test' if command == 'test' else 'validation'} cases"
        results = score(
            recipe,
            cohort,
            folds,
            warn=command == "test" or external,
            review=folder if command == "test" else None,
            title=f"{' / '.join(model.classes)}: results on {kind}",
            methods=methods("test", cohort, kind=kind, model=model),
            details={"threshold": model.threshold},
        )
        if not external and command == "validate":
            cohort.notices.append(HOPEFUL)
            if results.predictions.empty:
                # With no validation part, the inner folds' answers are the run's validation.
                stored = read_table(folder_of(path) / VALIDATION).set_axis(results.predictions.columns, axis=1)
                stored = stored.astype({f"p_{name}": float for name in model.classes})
                results = replace(results, predictions=stored, picture=None)
        return replace(report(results, folder, recipe, tracker, part), model_path=path)


def another_cohort(model: Model, data: CohortDataModule, path: Path) -> PreparedCohort:
    """The cohort for that model file. Two markers may both be `yes` or `no`, so it must be clear which is meant."""
    cohort, run = data.open_for(model, path), run_of(path)
    trained = run and not data.label_column and read_data_settings(run).get("label_column")
    if trained and any(column_key(str(trained)) in case.columns for case in cohort.cases):
        raise InputError(
            f"The model learned the column `{trained}`, and the cohort has both that and `label`. "
            "Name the one that holds its labels with --data.label_column."
        )
    return cohort


def _own_cases(model: Model, data: CohortDataModule, run: Path, part: str) -> tuple[PreparedCohort, list[Split]]:
    """That part of each of the run's splits, as the test part of a new one."""
    rows = read_table(run / SPLITS)
    task = data.relabelled(in_model_classes(data.read(), model.classes, model.label_map, exclude=[EVERY_OTHER_LABEL]))
    if masks := getattr(model.scorer, "masks", None):
        task = to_outline(task, model.preprocessing.modalities[0], masks)
    task, audit = checked(task, model.preprocessing.modalities, data.skip_failed)
    cases, own = {case.id: case for case in task.cohort.cases}, rows[rows["split"] == part]
    own = own[~own["case"].isin(task.marks.keys() - cases.keys())]  # A review may have left some out since.
    if lost := [name for name in own["case"] if name not in cases]:
        raise InputError(
            f"The run's cohort no longer has {abridged(lost)}. Restore them, or name one with --data.root."
        )
    model.require_covariates([cases[name] for name in own["case"]])
    say(task.describe())
    notices = ["The run allowed its split to divide patients or separate copies of an image."] * data.allow_leaks
    folds = {fold: tuple(cases[name] for name in own["case"][own["fold"] == fold]) for fold in rows["fold"].unique()}
    return PreparedCohort(task, audit, model.preprocessing, notices), [Split(k, (), (), v) for k, v in folds.items()]
