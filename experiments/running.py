"""`fit` and `crossval`: learn on each split, calibrate, score the test patients and write the run's folder."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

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
from experiments.run_folder import CHECKPOINTS, CONFIG, RUNS, claimed, run_of, write_splits
from experiments.scoring import score
from experiments.stages import Diverged, Stages
from experiments.study import Study
from experiments.sweeps.files import with_sweep
from experiments.sweeps.trials import held_out_figures, plan_trials
from experiments.sweeps.tuning import Tuner
from experiments.tracking import Tracker, agent_trial, wanted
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
from slicewise.inference.scorer import Scorer

VALIDATION = "validation.csv"


def train_command(command: str, description: str, arguments: list[str]) -> None:
    """Parse the command line of `fit`, `crossval` or `sweep`, and run it."""
    checkpoints, _ = take_flag(arguments, "--ckpt_path")
    base = run_of(Path(checkpoints[-1]).expanduser()) / CONFIG if checkpoints else None
    (sweeps, rest), swept = take_flag(arguments, "--sweep"), "fit"
    if sweeps and sweeps[-1] != "null":
        # A run that resumes has its sweep in its config.yaml.
        swept, arguments = (swept, rest) if base else with_sweep(sweeps[-1], rest)
    recipe = parse_recipe(command, description, arguments, base)
    command = swept if command == "sweep" else command
    if trial := agent_trial():
        recipe = recipe.changed({"out": str((recipe.config.out or RUNS / "agent") / trial)})
    if command == "fit" and take_flag(arguments, "--folds", "--repeats")[0]:
        raise InputError("--folds and --repeats are for `slicewise crossval`. `fit` makes one split.")
    if command == "crossval" and recipe.method == "autoencoder":
        raise InputError("An autoencoder has no classes to cross-validate. Train it with `slicewise fit`.")
    run(command, recipe)


def run(command: str, recipe: Recipe) -> None:
    """Do all that a recipe says."""
    with ExitStack() as stack:
        ranks = stack.enter_context(Ranks(recipe).together())
        # Faults in the input come to light before any other process is started.
        logged, trials = wanted(recipe), plan_trials(recipe, ensemble=command == "crossval")
        study = open_study(recipe)
        splits = plan_splits(command, recipe, study)
        folder = stack.enter_context(claimed(command, recipe, data_key(study, splits))) if ranks.first else Path()
        ranks.launch()
        folder = ranks.agreed(folder)
        say(f"Run: {folder}")
        if ranks.first:
            write_splits(splits, folder)
        folds = [split.fold for split in splits]
        tracker = stack.enter_context(Tracker(recipe, folder if logged and ranks.first else None, folds).open())
        study.prepare(ranks)
        stages = Stages(recipe, ranks, folder / CHECKPOINTS)
        if recipe.method == "autoencoder":
            _run_autoencoder(study, splits[0], stages, folder, tracker)
            return
        learner = new_learner(recipe, study)
        tuner = Tuner(trials, recipe.config.sweep["method"], study, new_learner, folder) if trials else None
        try:
            learnt = [
                _learn(learner, split, stages, f"{number} of {len(splits)}", tuner, tracker)
                for number, split in enumerate(splits, 1)
            ]
        except Diverged as error:
            if not agent_trial():
                raise
            # An agent gives up after three trials that fail, and a grid may well begin with those that diverge.
            say(str(error))
            tracker.trial(held_out_figures(study, [None]))
            ranks.part()
            return
        if tuner:
            stages = replace(stages, recipe=tuner.winners[0].recipe)
        if ranks.several and not agent_trial():
            score_ahead(study, learner.scorer(learnt, stages), splits, ranks)
        ranks.part()
        if ranks.first:
            deliver(command, study, splits, learner, learnt, stages, folder, tuner, tracker)


def new_learner(recipe: Recipe, study: Study) -> Learner:
    """The learner of the recipe's method."""
    if recipe.method == "forest":
        from experiments.learners.forest import ForestLearner

        return ForestLearner(study)
    return NetworkLearner(study)


def data_key(study: Study, splits: Sequence[Split]) -> str:
    """Covers the scans, labels and splits."""
    parts = [cases for split in splits for cases in split.parts.values()]
    return cache_key([[(case.id, case.label, study.key(case)) for case in cases] for cases in parts])


def _learn(learner: Learner, split: Split, stages: Stages, place: str, tuner: Tuner | None, tracker: Tracker) -> Learnt:
    if place != "1 of 1":
        say(f"Fold {split.fold} ({place}): " + ", ".join(f"{len(cases)} {name}" for name, cases in split.parts.items()))
    # The learner is never handed a test case.
    unseen, stages = replace(split, test=()), replace(stages, watcher=tracker.begin(split.fold))
    if tuner:
        learnt = tuner.learn(learner, unseen, stages)
        tracker.chosen(split.fold, tuner.winners[-1].recipe)
    else:
        learnt = cast(Learnt, stages.remembered(f"fold {split.fold}", lambda: dict(learner.learn(unseen, stages))))
    tracker.curves(split.fold, learnt["curves"])
    return learnt


def score_ahead(study: Study, scorer: Scorer, splits: Sequence[Split], ranks: Ranks, whole: bool = False) -> None:
    """Put this rank's share of the test cases' features in the cache, where the first one will find them.

    Args:
        study: The cases' own.
        scorer: With one fold a split, unless `whole`.
        splits: Whose test cases are scored.
        ranks: Who shares them.
        whole: Whether all of the scorer's folds score every case.
    """
    work = [(scorer if whole else scorer.fold(n), case) for n, split in enumerate(splits) for case in split.test]
    for part, case in track(ranks.share(work), "Encoding the test cases", len(ranks.share(work))):
        part.score(case, study.slices(case))


def deliver(
    command: str,
    study: Study,
    splits: Sequence[Split],
    learner: Learner,
    learnt: Sequence[Learnt],
    stages: Stages,
    folder: Path,
    tuner: Tuner | None,
    tracker: Tracker,
) -> None:
    """Write the model, score each fold's test cases with that fold's part of it, and report."""
    recipe = stages.recipe
    model = _model(study, splits, learner, learnt, stages)
    model.save(folder / "model.ckpt")
    _write_validation(study, splits, learnt, model.calibrations, folder)
    if agent_trial():
        figures = held_out_figures(study, learnt)
        tracker.trial(figures)
        say(f"val_loss {figures['val_loss']:.4f}. A trial scores no test patient. If this one wins, score it with:")
        say(f"  slicewise test --ckpt_path {folder / 'model.ckpt'}")
        return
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
                *([tuner.methods()] if tuner else []),
                learner.methods(stages),
                evaluation_methods(recipe, model),
            ]
        ),
        curves=pd.DataFrame(curves) if curves else None,
        details={"threshold": model.threshold},
        **(learner.illustrations(splits[0], learnt[0], stages) if recipe.config.report else {}),
    )
    tracker.results(conclude(results, folder, recipe.config.report))
    if tuner:
        tuner.write_best()
    say(f"Model: {folder / 'model.ckpt'}")


def conclude(results: Results, folder: Path, report: bool) -> dict[str, Any]:
    """Write the results, and end the console with them and where they are. Gives the content of metrics.json."""
    metrics = write_results(results, folder, report)
    if results.classes:
        say("\n".join(["", *summary_lines(metrics)]))
    for name, value in results.localisation.items():
        if "within" in name:
            say(f"Evidence: {value:.0%} of the maps peak {name.partition('peak ')[2]} of the tumour")
    say(f"{'Report' if report else 'Results'}: {folder / ('report.html' if report else 'metrics.json')}")
    return metrics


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


def _run_autoencoder(study: Study, split: Split, stages: Stages, folder: Path, tracker: Tracker) -> None:
    stages = replace(stages, watcher=tracker.begin(split.fold))
    trained, recipe = obtain_autoencoder(study, replace(split, test=()), stages), stages.recipe
    stages.ranks.part()
    if not stages.ranks.first:
        return
    trained.save(folder / "model.ckpt")
    losses = [point["val_loss"] for point in trained.curve if np.isfinite(point["val_loss"])]
    tracker.curves(split.fold, trained.curve)
    if losses:
        tracker.trial({"val_loss": min(losses)})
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
