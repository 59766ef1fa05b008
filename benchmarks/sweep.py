"""The paper's grid as one `sweep`, beside a separate `fit` for each of its points."""

from itertools import product
from pathlib import Path
from statistics import mean

import yaml

from benchmarks.measuring import CORES, ROOT, Measured, Row, python, row, scratch

TIMED_FITS = 3


def rows(data: Path, sweep_trials: int | None = None) -> list[Row]:
    """Whole processes, each with its report. Both sides find the autoencoder and its features in the cache.

    Args:
        data: The folder that holds hemispheres.
        sweep_trials: Only the grid's first so many points.
    """
    grid = yaml.safe_load((ROOT / "configs/sweeps/screening.yaml").read_bytes())
    cohort = f"--data.root={data / 'hemispheres'}"
    fit = ["cli.py", *(word for word in grid["command"] if "${" not in word), cohort]
    axes = [[f"--{name}={value}" for value in each["values"]] for name, each in grid["parameters"].items()]
    points = list(product(*axes))[:sweep_trials]
    with scratch() as folder:
        python(*fit, "--out", folder / "autoencoder")
        (folder / "grid.yaml").write_text(yaml.safe_dump(grid | {"run_cap": len(points)}, sort_keys=False))
        ours = python("cli.py", "sweep", folder / "grid.yaml", cohort, "--out", folder / "sweep")
        spread = [points[(2 * number + 1) * len(points) // (2 * TIMED_FITS)] for number in range(TIMED_FITS)]
        fits = [python(*fit, *point, "--out", folder / f"fit-{number}") for number, point in enumerate(spread)]
    theirs = Measured(len(points) * mean(each.seconds for each in fits), max(each.mb for each in fits))
    note = (
        f"The peer's time is an estimate: {len(points)} times the mean of {TIMED_FITS} fits. The memory is that of the "
        f"largest process, and the sweep has a worker for each core ({CORES} here) beside its own."
    )
    return [row(f"The {len(points)}-point grid", f"{len(points)} separate `fit` commands", theirs, ours, note)]
