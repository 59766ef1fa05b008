"""Run a sweep's trials on each split, keep the best, and say what was chosen."""

import math
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from experiments.learners import Learner, Learnt
from experiments.learners.autoencoder import obtain_autoencoder
from experiments.run_folder import CONFIG
from experiments.stages import Diverged, Stages, stored
from experiments.study import Study
from experiments.sweeps.trials import Trial, attempt, described, held_out_figures, trains_autoencoder
from experiments.sweeps.workers import NewLearner, in_workers, worker_count
from slicewise.atomic import replacing
from slicewise.cohorts.names import counted
from slicewise.cohorts.splits import Split
from slicewise.cohorts.tables import write_table
from slicewise.console import say, track
from slicewise.imaging.cache import cache_key

TRIALS, BEST = "trials.csv", "best.yaml"
SHOWN = 5


@dataclass
class Tuner:
    """Chooses among trials, one split after another.

    Args:
        trials: What it chooses from.
        method: How they were drawn up.
        study: The run's.
        new_learner: Makes the learner of another process.
        folder: The run's.
    """

    trials: Sequence[Trial]
    method: str
    study: Study
    new_learner: NewLearner
    folder: Path
    rows: list[dict[str, Any]] = field(default_factory=list, init=False)
    winners: list[Trial] = field(default_factory=list, init=False)

    def learn(self, learner: Learner, split: Split, stages: Stages) -> Learnt:
        """What the best trial learned. The split's test part is empty."""
        assert stages.checkpoints and not split.test
        ranks, trainer = stages.ranks, stages.recipe.config.trainer
        path = stages.checkpoints / f"trials-{cache_key(split.fold, trainer.max_epochs, trainer.max_steps)[:12]}.pt"
        state = ranks.agreed(stored(path) if ranks.first else {}) or {"figures": [], "best": None}
        figures = state["figures"]
        say(f"Sweep: {counted(len(self.trials), 'trial')}" + f", {len(figures)} of them done" * bool(figures))
        with closing(self._attempts(len(figures), learner, split, stages)) as attempts:
            for learnt in track(attempts, "Trials", len(self.trials) - len(figures)):
                figures.append(ranks.agreed(held_out_figures(self.study, [learnt])))
                if _ranking(figures)[0] == len(figures) - 1 and math.isfinite(figures[-1]["val_loss"]):
                    state["best"] = learnt
                if ranks.first:
                    with replacing(path) as scratch:
                        torch.save(state, scratch)
        self._record(split.fold, figures, ranks.first)
        if state["best"] is None:
            raise Diverged("Every trial diverged or ran no epoch. Give the sweep lower learning rates.")
        best: Learnt = state["best"]
        return best

    def write_best(self) -> None:
        """Write the winner's recipe. Folds each have a winner of their own, which trials.csv gives."""
        if len(self.winners) == 1:
            with replacing(self.folder / BEST) as scratch:
                scratch.write_text(self.winners[0].recipe.as_yaml(), encoding="utf-8")
            say(f"Best recipe: {self.folder / BEST}")
        say(f"Trials: {self.folder / TRIALS}")

    def methods(self) -> str:
        """Sentences for the report. The learner's follow, with the first winner's settings."""
        names, several = list(self.trials[0].point), len(self.winners) > 1
        tried = "a grid" if self.method == "grid" else "a random search"
        opening, whose = (f"Within each fold, {tried}", "That fold's") if several else (tried.capitalize(), "The")
        diverged = sum(row["status"] == "diverged" for row in self.rows)
        sentences = [
            f"{opening} of {counted(len(self.trials), 'trial')} varied {', '.join(names)}, and the model with the "
            f"lowest calibrated, class-balanced cross-entropy on held-out cases was kept. {whose} test patients had "
            "no part in the choice, and only the model kept was scored on them.",
            f"Of the {len(self.rows)} trials, {diverged} diverged." if diverged else "",
        ]
        if several:
            for name in names:
                chosen = Counter(str(winner.point[name]) for winner in self.winners).most_common()
                values = ", ".join(f"{value} in {counted(count, 'fold')}" for value, count in chosen)
                sentences.append(f"The chosen {name} was {values}.")
            sentences.append("The settings given below are the first fold's.")
        return " ".join(filter(None, sentences))

    def _attempts(
        self, done: int, learner: Learner, split: Split, stages: Stages
    ) -> Generator[Learnt | None, None, None]:
        first = self.trials[0]
        own_autoencoders = any(key.startswith("autoencoder.") for key in first.point)
        if trains_autoencoder(first.recipe) and not own_autoencoders and done < len(self.trials):
            # Trained outside the trials, it shows its progress and resumes.
            obtain_autoencoder(self.study, split, replace(stages, recipe=first.recipe))
        workers = 1 if own_autoencoders else worker_count(self.trials, stages.ranks)
        # The first trial always runs here, with every core, because it fills the cache for the rest.
        here = 1 if workers > 1 else len(self.trials)
        for trial in self.trials[done:here]:
            yield attempt(learner, split, Stages(trial.recipe, stages.ranks, quiet=True))
        if rest := [trial.point for trial in self.trials[max(done, here) :]]:
            yield from in_workers(workers, rest, self.new_learner, self.folder / CONFIG, self.study, split)

    def _record(self, fold: str, figures: list[dict[str, float]], write: bool) -> None:
        order = _ranking(figures)
        self.winners.append(self.trials[order[0]])
        for rank, index in enumerate(order, 1):
            point, finished = self.trials[index].point, math.isfinite(figures[index]["val_loss"])
            place = {"fold": fold, "rank": rank if finished else None, "trial": index + 1}
            self.rows.append(place | point | figures[index] | {"status": "finished" if finished else "diverged"})
            if finished and rank <= SHOWN:
                loss, auc = figures[index]["val_loss"], figures[index]["val_auc"]
                say(f"  {rank}. val_loss {loss:.4f}, val_auc {auc:.3f}: {described(point)}")
        if diverged := sum(math.isnan(each["val_loss"]) for each in figures):
            say(f"  {counted(diverged, 'trial')} diverged")
        if write:
            write_table(self.rows, self.folder / TRIALS)


def _ranking(figures: Sequence[dict[str, float]]) -> list[int]:
    """The trials' indices, best first. Of equals the earlier wins, and those that diverged come last."""
    losses = [each["val_loss"] if math.isfinite(each["val_loss"]) else math.inf for each in figures]
    return sorted(range(len(losses)), key=losses.__getitem__)
