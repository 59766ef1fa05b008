"""Trials side by side on a CPU. A small head's step is too short to gain from threads, so each core takes a trial."""

import os
import signal
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from threading import Thread

import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from slicewise.console import console
from slicewise.datamodules import CohortDataModule
from slicewise.errors import InputError
from slicewise.lightning_modules.classifier import FoldResult
from slicewise.training.fitting import FirstStages
from slicewise.training.quiet import quiet_libraries
from slicewise.training.ranks import Ranks
from slicewise.training.sweeps.trials import Trial

MAX_WORKERS = 8
# A worker takes as long to start as a few trials take to run.
TRIALS_PER_WORKER = 5
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# In a worker, what all of its trials share.
_shared: tuple[CohortDataModule, FirstStages | None]


def worker_count(trials: Sequence[Trial], ranks: Ranks) -> int:
    """One for each of the threads that torch may use, where the trials share frozen features."""
    recipe = trials[0].recipe
    if ranks.world_size > 1 or ranks.device.type != "cpu" or recipe.method != "network" or recipe.config.model.finetune:
        return 1
    return max(1, min(torch.get_num_threads(), MAX_WORKERS, len(trials) // TRIALS_PER_WORKER))


def in_workers(
    count: int, trials: Sequence[Trial], data: CohortDataModule, stages: FirstStages | None
) -> Iterator[FoldResult | None]:
    """Each trial's result, in order. Unlike Python's own workers, joblib's do not run the user's script again."""
    # The workers end as soon as this pipe closes, which it does even if this process is killed.
    lifeline, held = Pipe(duplex=False)
    with (
        ProcessPoolExecutor(count, initializer=_start, initargs=(lifeline, data, stages), env=ONE_THREAD) as pool,
        held,
    ):
        try:
            yield from pool.map(_run, trials)
        except BrokenProcessPool as error:
            raise InputError(
                "A trial's process was killed, perhaps for lack of memory. Run the same command to carry on. "
                "OMP_NUM_THREADS=1 runs one trial at a time."
            ) from error


def _start(lifeline: Connection, data: CohortDataModule, stages: FirstStages | None) -> None:
    global _shared
    _shared, console.quiet = (data, stages), True
    Thread(target=lambda: wait([lifeline]) and os._exit(0), daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run(trial: Trial) -> FoldResult | None:
    with quiet_libraries():
        return trial.run(_shared[0], Ranks(trial.recipe.trainer), _shared[1])
