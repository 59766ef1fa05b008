"""The one loop over folds, which serves `fit`, `crossval` and `sweep`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from slicewise.cohorts.tables import write_table
from slicewise.console import say
from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.imaging.cache import cache_key
from slicewise.inference.calibration import decide
from slicewise.inference.model import Model
from slicewise.lightning_modules import Autoencoder
from slicewise.lightning_modules.base import Diverged
from slicewise.lightning_modules.classifier import FoldResult
from slicewise.lightning_modules.covariates import with_covariates
from slicewise.training.callbacks import store, stored
from slicewise.training.fitting import Fitter
from slicewise.training.methods import illustrations, methods, outlining
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe
from slicewise.training.run_folder import CHECKPOINTS, MODEL, VALIDATION, Run, claimed
from slicewise.training.scoring import encode_ahead, prediction_row, report, score
from slicewise.training.sweeps.trials import plan_trials, trial_metrics
from slicewise.training.sweeps.tuning import Tuner
from slicewise.training.tracking import Tracker, agent_trial


def train(command: str, recipe: Recipe) -> Run:
    """Do all that a recipe says, for the command `fit` or `crossval`."""
    with ExitStack() as stack:
        # Faults in the input come to light before any other process is started.
        ranks, tracker = stack.enter_context(Ranks(recipe.trainer)), Tracker(recipe)
        trials, data = plan_trials(recipe), replace(recipe.data)
        data.folds = (recipe.config.folds, recipe.config.repeats) if command == "crossval" else None
        if isinstance(recipe.module, Autoencoder):
            data.open(labelled=False, autoencoder=recipe.module.trained)
        else:
            recipe.module.open(data)
        cohort, splits = data.cohort, data.splits
        folder = stack.enter_context(claimed(command, recipe, cohort, splits, ranks))
        stack.enter_context(tracker.open(folder, [split.fold for split in splits], ranks.is_global_zero))
        tuner, results = Tuner(trials, recipe.config.sweep["method"], folder) if trials else None, []
        for number, split in enumerate(splits, 1):
            if len(splits) > 1:
                say(f"Fold {split.fold} ({number} of {len(splits)}): {split.sizes}")
            # Nothing that learns is ever handed a test case.
            unseen = data.for_split(cohort, replace(split, test=()))
            fitter = Fitter(recipe, unseen, ranks, folder / CHECKPOINTS, tracker.begin(number - 1))
            if recipe.method == "autoencoder":
                return _finish_autoencoder(fitter, data.for_split(cohort, split), folder, tracker)
            try:
                results.append(tuner.fit(fitter) if tuner else _fit_or_resume(fitter))
            except Diverged as error:
                if not agent_trial():
                    raise
                # An agent gives up after three trials that fail, and a grid may well begin with those that diverge.
                say(str(error))
                tracker.trial(trial_metrics(cohort, [None]))
                ranks.finish()
                return Run(folder)
            tracker.curves(number - 1, results[-1].curves, tuner.winners[-1].recipe if tuner else None)

        recipe = tuner.winners[0].recipe if tuner else recipe
        module = replace(recipe.module)
        assert not isinstance(module, Autoencoder)
        module.data, module.scoring_device = recipe.data.for_split(cohort, splits[0]), str(ranks.device)
        if ranks.world_size > 1 and not agent_trial():
            scorer = module.scorer(results)
            encode_ahead(cohort, [(scorer.fold(n), split.test) for n, split in enumerate(splits)], ranks)
        ranks.finish()
        if not ranks.is_global_zero:
            return Run(folder)
        # Outlines have no say in which trial wins, so no trial pays for them.
        for index, split in enumerate(() if agent_trial() else splits):
            results[index] = module.with_decoder(results[index], split.train + split.val)
        parts = [split.train + split.val for split in splits]
        model = module.ensemble(results, list({case.id: case for part in parts for case in part}.values()))
        model, held_out = with_covariates(module, model, results, parts)
        model.save(folder / MODEL)
        if model.scorer.has_evidence:
            say(f"Outlines: {outlining(model)}")
        _write_validation(cohort, [split.fold for split in splits], results, held_out, model, folder)
        if agent_trial():
            tracker.trial(metrics := trial_metrics(cohort, results))
            # In a cross-validation, each fold's test patients are held out in the others, and so chose the winner.
            cases = " --data.root ANOTHER_COHORT" if command == "crossval" else ""
            say(f"val_loss {metrics['val_loss']:.4f}. A trial scores no test patient. If this one wins, score it with:")
            say(f"  slicewise test --ckpt_path {folder / MODEL}{cases}")
            return Run(folder)
        curves = [
            point | {"fold": split.fold} for split, each in zip(splits, results, strict=True) for point in each.curves
        ]
        folds = {split.fold: (model.fold(index), split.test) for index, split in enumerate(splits)}
        subject = ", ".join(filter(None, [data.label_column, " / ".join(model.classes)]))
        scored = score(
            recipe,
            cohort,
            folds,
            warn=True,
            review=folder,
            title=f"{subject}: {'cross-validation' if command == 'crossval' else 'test'} results",
            methods=methods(command, cohort, recipe=recipe, module=module, splits=splits, model=model, tuner=tuner),
            curves=pd.DataFrame(curves) if curves else None,
            details={"threshold": model.threshold},
            **(illustrations(module, results) if recipe.config.report else {}),
        )
        run = report(scored, folder, recipe, tracker)
        if tuner:
            tuner.write_best()
        say(f"Model: {folder / MODEL}")
        return run


def _fit_or_resume(fitter: Fitter) -> FoldResult:
    """What a fold learns, or learned before the run was interrupted."""
    assert fitter.checkpoints
    # Fold names are the user's text, so they are kept out of file names.
    path = fitter.checkpoints / f"fold-{cache_key(f'fold {fitter.data.split.fold}', lasting=True)[:12]}.pt"
    length = [fitter.recipe.trainer["max_epochs"], fitter.recipe.trainer["max_steps"]]
    earlier, named = fitter.ranks.broadcast(stored(path)), fitter.recipe.config.autoencoder.weights
    # Before format 3, a fold did not keep what its autoencoder had seen.
    if earlier.get("length") == length and (not named or "autoencoder" in earlier["result"]["state"]):
        return FoldResult(**earlier["result"])
    result = fitter.classifier()
    if fitter.ranks.is_global_zero:
        store(path, {"length": length, "result": vars(result)})
    return result


def _finish_autoencoder(fitter: Fitter, data: CohortDataModule, folder: Path, tracker: Tracker) -> Run:
    module, recipe = fitter.autoencoder(), fitter.recipe
    fitter.ranks.finish()
    if not (module and fitter.ranks.is_global_zero):
        return Run(folder)
    module.save(folder / MODEL)
    curves = pd.DataFrame(module.curve).assign(fold=data.split.fold)
    tracker.curves(0, module.curve)
    if curves.val_loss.notna().any():
        tracker.trial({"val_loss": curves.val_loss.min()})
    scored = score(
        recipe,
        data.cohort,
        {},
        title="Autoencoder",
        methods=methods("autoencoder", data.cohort, autoencoder=module),
        curves=curves,
        reconstructions=module.reconstructions(data.cohort, data.split),
        details={"validation_squared_error": curves.val_loss.min()},
    )
    run = report(scored, folder, recipe, tracker)
    say(f"Use it with: --autoencoder.weights {folder / MODEL}")
    return run


def _write_validation(
    cohort: PreparedCohort,
    folds: Sequence[str],
    results: Sequence[FoldResult],
    held_out: Sequence[np.ndarray],
    model: Model,
    folder: Path,
) -> None:
    """The held-out answers that chose the epoch and fitted the calibration, in the form of predictions.csv."""
    cases, rows = {case.id: case for case in cohort.cases}, []
    for fold, result, logits, calibration in zip(folds, results, held_out, model.calibrations, strict=True):
        for name, values in zip(result.held_out, calibration.probabilities(logits), strict=True):
            predicted = model.classes[int(decide(values, calibration.threshold))]
            rows.append(prediction_row(cases[name], fold, predicted, dict(zip(model.classes, values, strict=True))))
    write_table(rows, folder / VALIDATION)
