"""Run one side's task in a process of its own, and bring back its answer and its peak memory."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import median
from sys import argv
from time import perf_counter
from typing import Any

import numpy as np

BINS = 64
REGIONS = {"whole": (1, 2, 4), "core": (1, 4), "enhancing": (4,), "necrosis": (1,), "oedema": (2,)}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
REPEATS = 9


def ask(python: Path, side: str, task: str, cases: list[Path], cores: int = 1) -> dict[str, Any]:
    """Run `task(cases)` of the module `<side>_side`, pinned to the first `cores` cores."""
    pinned = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    # Without the last variable, importing pictologics compiles every kernel that it has.
    variables = {**os.environ, **dict.fromkeys(THREAD_VARIABLES, str(cores)), "PICTOLOGICS_DISABLE_WARMUP": "1"}
    command = ["taskset", "-c", pinned, python.absolute(), "-m", f"{__package__}.{side}_side", task, *cases]
    done = subprocess.run(
        list(map(str, command)), cwd=Path(__file__).parents[2], env=variables, stdout=subprocess.PIPE, check=True
    )
    return dict(json.loads(done.stdout.splitlines()[-1]))


def answer(*tasks: Callable[[list[Path]], dict[str, Any]]) -> None:
    """The other end of `ask`."""
    result = {task.__name__: task for task in tasks}[argv[1]]([Path(case) for case in argv[2:]])
    # Unlike getrusage, this does not count the parent's memory.
    kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(json.dumps({**result, "mb": kilobytes / 1024}, default=float))


def tumour(case: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A prepared case's (X, Y, Z) intensities in the tumour's box, and the mask of each region that it has."""
    with np.load(case / "tumour.npz") as stored:
        voxels, labels = stored["voxels"], stored["labels"]
    masks = {name: np.asfortranarray(np.isin(labels, members)) for name, members in REGIONS.items()}
    return voxels, {name: mask for name, mask in masks.items() if mask.any()}


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time on the clock."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def field_left(case: Path, from_biased: np.ndarray, from_original: np.ndarray) -> float:
    """The SD over the brain of the logarithm of what remains of the known field, given both (X, Y, Z) corrections.

    A real scan has a field of its own, which the ratio of the two takes out.
    """
    brain = np.load(case / "brain.npy")
    return float(np.log(from_biased[brain] / from_original[brain]).std())
