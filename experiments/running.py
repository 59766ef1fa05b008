"""`fit` and `crossval`: learn on each split, calibrate, score the test patients and write the run's folder."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from experiments.learners import Learner, Learnt
from experiments.learners.autoencoder import autoencoder_methods, named_autoencoder, obtain_autoencoder
from experiments.learners.network import NetworkLearner
from experiments.methods import evaluation_methods, protocol_methods
from experiments.parsing import parse_recipe, take_flag
from experiments.planning import open_study, plan_splits
from experiments.ranks import Ranks
from experiments.recipe import Recipe
from experiments.run_folder import CHECKPOINTS, CONFIG, claimed, run_of, write_splits
from experiments.scoring import score
from experiments.stages import Stages
from experiments.study import Study
from slicewise.cohorts.splits import Split
from slicewise.cohorts.tables import write_table
from slicewise.console import say, track
from slicewise.errors import InputError
from slicewise.evaluation.results import Results
from slicewise.evaluation.summary import summary_lines
from slicewise.evaluation.writing import write_results
from slicewise.imaging.cache import cache_key
from slicewise.inference.calibration import Calibration, decide, fit_calibration
from slicewise.inference.familiarity import Familiarity, describe
from slicewise.inference.model import Model

VALIDATION = "validation.csv"


def train_command(command: str, description: str, arguments: list[str]) -> None:
    """Parse the command line of `fit` or `crossval`, and run it."""
    checkpoints, _ = take_flag(arguments, "--ckpt_path")
    base = run_of(Path(checkpoints[-1]).expanduser()) / CONFIG if checkpoints else None
    recipe = parse_recipe(command, description, arguments, base)
    if command == "fit" and take_flag(arguments, "--folds", "--repeats")[0]:
        raise InputError("--folds and --repeats are for `slicewise crossval`. `fit` makes one split.")
    if command == "crossval" and recipe.method == "autoencoder":
        raise InputError("An autoencoder has no classes to cross-validate. Train it with `slicewise fit`.")
    run(command, recipe)


def run(command: str, recipe: Recipe) -> None:
    """Do all that a recipe says."""
    ranks = Ranks(recipe)
    # Faults in the input come to light before any other process is started.
    study = open_study(recipe)
    splits = plan_splits(command, recipe, study)
    with ExitStack() as stack:
        folder = stack.enter_context(claimed(command, recipe, data_key(study, splits))) if ranks.first else Path()
        ranks.launch()
        folder = ranks.agreed(folder)
        say(f"Run: {folder}")
        if ranks.first:
            write_splits(splits, folder)
        study.prepare(ranks)
        stages = Stages(recipe, ranks, folder / CHECKPOINTS)
        if recipe.method == "autoencoder":
            _run_autoencoder(study, splits[0], stages, folder)
            return
        learner = new_learner(recipe, study)
        learnt = [
            _learn(learner, split, stages, f"{number} of {len(splits)}") for number, split in enumerate(splits, 1)
        ]
        ranks.part()
        if ranks.first:
            deliver(command, study, splits, learner, learnt, stages, folder)


def new_learner(recipe: Recipe, study: Study) -> Learner:
    """The learner of the recipe's method."""
    return NetworkLearner(study)


def data_key(study: Study, splits: Sequence[Split]) -> str:
    """Covers the scans, labels and splits."""
    parts = [cases for split in splits for cases in split.parts.values()]
    return cache_key([[(case.id, case.label, study.key(case)) for case in cases] for cases in parts])


def _learn(learner: Learner, split: Split, stages: Stages, place: str) -> Learnt:
    if place != "1 of 1":
        say(f"Fold {split.fold} ({place}): " + ", ".join(f"{len(cases)} {name}" for name, cases in split.parts.items()))
    # The learner is never handed a test case.
    unseen = replace(split, test=())
    return cast(Learnt, stages.remembered(f"fold {split.fold}", lambda: dict(learner.learn(unseen, stages))))


def deliver(
    command: str,
    study: Study,
    splits: Sequence[Split],
    learner: Learner,
    learnt: Sequence[Learnt],
    stages: Stages,
    folder: Path,
) -> None:
    """Write the model, score each fold's test cases with that fold's part of it, and report."""
    recipe = stages.recipe
    model = _model(study, splits, learner, learnt, stages)
    model.save(folder / "model.ckpt")
    _write_validation(study, splits, learnt, model.calibrations, folder)
    curves = [point for fold in learnt for point in fold["curves"]]
    results = score(
        study,
        {split.fold: (model.fold(index), split.test) for index, split in enumerate(splits)},
        by=recipe.data.by,
        report=recipe.config.report,
        title=f"{' / '.join(study.task.classes)}: {'cross-validation' if command == 'crossval' else 'test'} results",
        methods=" ".join(
            [
                protocol_methods(command, recipe, study, splits),
                learner.methods(stages),
                evaluation_methods(recipe, model),
            ]
        ),
        curves=pd.DataFrame(curves) if curves else None,
        details={"threshold": model.threshold},
        **(learner.illustrations(splits[0], learnt[0], stages) if recipe.config.report else {}),
    )
    conclude(results, folder, recipe.config.report)
    say(f"Model: {folder / 'model.ckpt'}")


def conclude(results: Results, folder: Path, report: bool) -> None:
    """Write the results, and end the console with them and where they are."""
    metrics = write_results(results, folder, report)
    if results.classes:
        say("\n".join(["", *summary_lines(metrics)]))
    for name, value in results.localisation.items():
        if "within" in name:
            say(f"Evidence: {value:.0%} of the maps peak {name.partition('peak ')[2]} of the tumour")
    say(f"{'Report' if report else 'Results'}: {folder / ('report.html' if report else 'metrics.json')}")


def _model(study: Study, splits: Sequence[Split], learner: Learner, learnt: Sequence[Learnt], stages: Stages) -> Model:
    task, labels = study.task, {case.id: study.task.classes.index(case.label or "") for case in study.cases}
    calibrations = tuple(
        fit_calibration(
            fold["logits"], [labels[name] for name in fold["held_out"]], sensitivity=stages.recipe.model.sensitivity
        )
        for fold in learnt
    )
    used = list({case.id: case for split in splits for case in split.train + split.val}.values())
    descriptions = np.array([describe(study.slices(case)) for case in track(used, "Describing the scans", len(used))])
    familiarity = Familiarity.fit(descriptions, [study.audit.groups[case.id] for case in used])
    seen, synthetic = study.fingerprints(used), task.cohort.synthetic
    if named := named_autoencoder(stages.recipe):
        seen, synthetic = np.unique(np.concatenate([seen, named.seen]), axis=0), synthetic or named.synthetic
    scorer = learner.scorer(learnt, stages)
    return Model(task.classes, task.label_map, synthetic, study.preprocessing, scorer, calibrations, familiarity, seen)


def _write_validation(
    study: Study, splits: Sequence[Split], learnt: Sequence[Learnt], calibrations: Sequence[Calibration], folder: Path
) -> None:
    """The held-out answers that chose the epoch and fitted the calibration, in the form of predictions.csv."""
    cases, classes, rows = {case.id: case for case in study.cases}, study.task.classes, []
    for split, fold, calibration in zip(splits, learnt, calibrations, strict=True):
        for name, values in zip(fold["held_out"], calibration.probabilities(fold["logits"]), strict=True):
            known = {"case": name, "patient": cases[name].patient, "fold": split.fold, "label": cases[name].label}
            answer = {"predicted": classes[int(decide(values, calibration.threshold))]}
            rows.append(known | answer | {f"p_{label}": value for label, value in zip(classes, values, strict=True)})
    write_table(rows, folder / VALIDATION)


def _run_autoencoder(study: Study, split: Split, stages: Stages, folder: Path) -> None:
    trained, recipe = obtain_autoencoder(study, replace(split, test=()), stages), stages.recipe
    stages.ranks.part()
    if not stages.ranks.first:
        return
    trained.save(folder / "model.ckpt")
    losses = [point["val_loss"] for point in trained.curve if np.isfinite(point["val_loss"])]
    results = score(
        study,
        {},
        by=(),
        report=recipe.config.report,
        title="Autoencoder",
        methods=autoencoder_methods(recipe),
        curves=pd.DataFrame(trained.curve),
        reconstructions=trained.reconstructions(study, split),
        details={"validation_squared_error": min(losses, default=None)},
    )
    conclude(results, folder, recipe.config.report)
    say(f"Use it with: --autoencoder.weights {folder / 'model.ckpt'}")
