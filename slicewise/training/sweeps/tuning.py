"""Run a sweep's trials on each split, keep the best, and say what was chosen."""

import math
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slicewise.cohorts.names import counted
from slicewise.cohorts.tables import write_table
from slicewise.console import say, track
from slicewise.imaging.cache import cache_key
from slicewise.lightning_modules.base import Diverged
from slicewise.lightning_modules.classifier import FoldResult
from slicewise.training.callbacks import store, stored
from slicewise.training.fitting import AUGMENTING, Fitter
from slicewise.training.run_folder import write_text
from slicewise.training.sweeps.trials import Trial, described, trial_metrics
from slicewise.training.sweeps.workers import in_workers, worker_count

TRIALS, BEST = "trials.csv", "best.yaml"
SHOWN = 5


@dataclass
class Tuner:
    """Chooses among `trials`, one split after another, and lists them in the run's `folder`."""

    trials: Sequence[Trial]
    method: str
    folder: Path
    rows: list[dict[str, Any]] = field(default_factory=list)
    winners: list[Trial] = field(default_factory=list)

    def fit(self, fitter: Fitter) -> FoldResult:
        """What the best trial learns on the fitter's split."""
        assert fitter.checkpoints
        ranks, trainer, fold = fitter.ranks, fitter.recipe.trainer, fitter.data.split.fold
        key = cache_key(fold, trainer["max_epochs"], trainer["max_steps"], lasting=True)
        path = fitter.checkpoints / f"trials-{key[:12]}.pt"
        state = ranks.broadcast(stored(path)) or {"figures": [], "best": None}
        figures = state["figures"]
        say(f"Sweep: {counted(len(self.trials), 'trial')}" + f", {len(figures)} of them done" * bool(figures))
        with closing(self._results(len(figures), fitter)) as results:
            for result in track(results, "Trials", len(self.trials) - len(figures)):
                figures.append(ranks.broadcast(trial_metrics(fitter.data.cohort, [result])))
                if result and _ranking(figures)[0] == len(figures) - 1:
                    state["best"] = vars(result)
                if ranks.is_global_zero:
                    store(path, state)
        self.winners.append(self.trials[_ranking(figures)[0]])
        for rank, index in enumerate(_ranking(figures), 1):
            point, (loss, auc) = self.trials[index].point, figures[index].values()
            place = {"fold": fold, "rank": None if math.isnan(loss) else rank, "trial": index + 1}
            self.rows.append(place | point | figures[index] | {"status": "finished" if place["rank"] else "diverged"})
            if place["rank"] and rank <= SHOWN:
                say(f"  {rank}. val_loss {loss:.4f}, val_auc {auc:.3f}: {described(point)}")
        if diverged := sum(math.isnan(each["val_loss"]) for each in figures):
            say(f"  {counted(diverged, 'trial')} diverged")
        if ranks.is_global_zero:
            write_table(self.rows, self.folder / TRIALS)
        if state["best"] is None:
            raise Diverged("Every trial diverged or ran no epoch. Give the sweep lower learning rates.")
        return FoldResult(**state["best"])

    def chosen(self, name: str) -> list[tuple[str, int]]:
        """How many folds chose each value of a setting."""
        return Counter(str(winner.point[name]) for winner in self.winners).most_common()

    def write_best(self) -> None:
        """Write the winner's recipe. Folds each have a winner of their own, which trials.csv gives."""
        if len(self.winners) == 1:
            write_text(self.folder / BEST, self.winners[0].recipe.as_yaml())
            say(f"Best recipe: {self.folder / BEST}")
        say(f"Trials: {self.folder / TRIALS}")

    def _results(self, done: int, fitter: Fitter) -> Generator[FoldResult | None]:
        first = self.trials[0]
        augmenting = [f"data.{name}" for name in AUGMENTING if getattr(first.recipe.module, "finetune_epochs", 0)]
        shared = not any(key.startswith(("autoencoder.", *augmenting)) for key in first.point)
        # Trained outside the trials, they show their progress and resume.
        stages = replace(fitter, recipe=first.recipe).first_stages() if shared and self.trials[done:] else None
        workers = worker_count(self.trials, fitter.ranks) if shared else 1
        # The first trial always runs here, with every core, because it fills the cache for the rest.
        here = 1 if workers > 1 else len(self.trials)
        for trial in self.trials[done:here]:
            yield trial.run(fitter.data, fitter.ranks, stages)
        if rest := self.trials[max(done, here) :]:
            yield from in_workers(workers, rest, fitter.data, stages)


def _ranking(figures: Sequence[dict[str, float]]) -> list[int]:
    """The trials' indices, best first. Of equals the earlier wins, and those that diverged come last."""
    losses = [each["val_loss"] if math.isfinite(each["val_loss"]) else math.inf for each in figures]
    return sorted(range(len(losses)), key=losses.__getitem__)
