"""`fit` and `crossval`: open the cohort, claim a folder and learn on each split."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from experiments.delivering import conclude, deliver, score_ahead
from experiments.learners import Learner, Learnt
from experiments.learners.autoencoder import autoencoder_methods, obtain_autoencoder
from experiments.learners.network import NetworkLearner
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
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.imaging.cache import cache_key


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
        logged, trials = wanted(recipe), plan_trials(recipe)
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
