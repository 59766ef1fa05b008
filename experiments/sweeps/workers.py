"""Trials side by side on a CPU. A small head's step is too short to gain from threads, so each core takes a trial."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import Thread

import torch
from threadpoolctl import threadpool_limits

from experiments.learners import Learner, Learnt
from experiments.parsing import parse_recipe
from experiments.ranks import Ranks
from experiments.recipe import Recipe
from experiments.stages import Stages
from experiments.study import Study
from experiments.sweeps.space import Point
from experiments.sweeps.trials import Trial, attempt
from slicewise.cohorts.splits import Split
from slicewise.console import console
from slicewise.errors import InputError

MAX_WORKERS = 8
# A worker takes as long to start as a few trials take to run.
TRIALS_A_WORKER = 5

NewLearner = Callable[[Recipe, Study], Learner]
_attempt: Callable[[Point], Learnt | None]


def worker_count(trials: Sequence[Trial], ranks: Ranks) -> int:
    """One for each of the threads that torch may use, where the trials share frozen features."""
    recipe = trials[0].recipe
    heads_only = recipe.method == "network" and not recipe.model.finetune
    if ranks.several or ranks.device.type != "cpu" or not heads_only:
        return 1
    return max(1, min(torch.get_num_threads(), MAX_WORKERS, len(trials) // TRIALS_A_WORKER))


def in_workers(
    count: int, points: Sequence[Point], new_learner: NewLearner, config: Path, study: Study, split: Split
) -> Iterator[Learnt | None]:
    """What each point learns, in order, with the other settings of the run's config.yaml."""
    context = get_context("spawn")
    # The workers end as soon as this pipe closes, which it does even if this process is killed.
    lifeline, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _start, (lifeline, new_learner, config, study, split)) as pool, held:
        try:
            yield from map(pickle.loads, pool.map(_run, points))
        except BrokenProcessPool as error:
            raise InputError(
                "A trial's process was killed, perhaps for lack of memory. Run the same command to carry on. "
                "OMP_NUM_THREADS=1 runs one trial at a time."
            ) from error


def _start(lifeline: Connection, new_learner: NewLearner, config: Path, study: Study, split: Split) -> None:
    global _attempt

    def follow() -> None:
        wait([lifeline])
        os._exit(0)

    Thread(target=follow, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    threadpool_limits(1)
    recipe = parse_recipe("sweep", "", ["--sweep=null"], config)
    learner, ranks = new_learner(recipe, study), Ranks(recipe)
    console.quiet = True

    def _attempt(point: Point) -> Learnt | None:
        return attempt(learner, split, Stages(recipe.changed(point), ranks, quiet=True))


def _run(point: Point) -> bytes:
    # Left to multiprocessing, each tensor would travel as an open file.
    return pickle.dumps(_attempt(point))
