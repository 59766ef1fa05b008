"""A run's folder belongs to one run: claim a new one, or carry on in one that was interrupted."""

import json
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from experiments.recipe import Recipe
from slicewise import __version__
from slicewise.atomic import replacing
from slicewise.cohorts.splits import Split
from slicewise.cohorts.tables import write_table
from slicewise.errors import InputError

RUNS = Path("runs")
CONFIG, PROVENANCE, LOCK, CHECKPOINTS = "config.yaml", "provenance.json", ".lock", "checkpoints"
PACKAGES = ("torch", "pytorch-lightning", "monai", "timm", "numpy", "scikit-learn")


def run_of(checkpoint: Path) -> Path:
    """The run that a checkpoint belongs to. The file itself may not have been written yet."""
    folder = checkpoint if checkpoint.is_dir() else checkpoint.parent
    folder = folder.parent if folder.name == CHECKPOINTS else folder
    if checkpoint.name == "model.ckpt" or not (folder / PROVENANCE).is_file():
        raise InputError(f"--ckpt_path is {checkpoint}. To resume, give a run's {CHECKPOINTS}/last.ckpt.")
    return folder


@contextmanager
def claimed(command: str, recipe: Recipe, data_key: str) -> Iterator[Path]:
    """Hold the run's folder for as long as it runs, and mark it finished if it does.

    Args:
        command: Which one runs.
        recipe: Its settings.
        data_key: Covers the scans, labels and splits, which must be the same for a run to carry on.
    """
    record = {"command": command, "seed": recipe.seed, "data": data_key, "finished": False}
    resumed = run_of(recipe.config.ckpt_path) if recipe.config.ckpt_path and command in ("fit", "crossval") else None
    if resumed and (obstacle := _obstacle(resumed, recipe, record, resuming=True)):
        raise InputError(f"{resumed} cannot be resumed: {obstacle}. Start a new run, without --ckpt_path.")
    named = recipe.config.out or resumed
    for folder in [named.expanduser()] if named else (RUNS / f"{_name(command, recipe)}-{n}" for n in count(1)):
        again = resumed is not None and folder.resolve() == resumed.resolve()
        obstacle = None if again else _obstacle(folder, recipe, record, resuming=False)
        if not obstacle:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(folder / LOCK).acquire(blocking=False)
            except Timeout:
                obstacle = "another run is writing to it"
            else:
                break
        if named:
            raise InputError(f"{folder} cannot be used: {obstacle}. Give --out a new folder.")
    with lock:
        if resumed and not again and (resumed / CHECKPOINTS).is_dir():
            shutil.copytree(resumed / CHECKPOINTS, folder / CHECKPOINTS, dirs_exist_ok=True)
        versions = {"slicewise": __version__, "python": platform.python_version()}
        record["versions"] = versions | {name: version(name) for name in PACKAGES}
        _write(folder / PROVENANCE, json.dumps(record, indent=2))
        _write(folder / CONFIG, recipe.as_yaml())
        yield folder
        _write(folder / PROVENANCE, json.dumps(record | {"finished": True}, indent=2))


def write_splits(splits: Sequence[Split], folder: Path) -> None:
    """Write splits.csv."""
    rows = [
        {"case": case.id, "patient": case.patient, "fold": split.fold, "split": part}
        for split in splits
        for part, cases in split.parts.items()
        for case in cases
    ]
    write_table(rows, folder / "splits.csv")


def _obstacle(folder: Path, recipe: Recipe, record: dict[str, Any], resuming: bool) -> str | None:
    """Why this run cannot go on in the folder, if it cannot."""
    if folder.exists() and not folder.is_dir():
        return "it is a file"
    if not (folder / PROVENANCE).is_file():
        return "it holds other files" if any(not file.name.startswith(".") for file in folder.glob("*")) else None
    earlier = json.loads((folder / PROVENANCE).read_bytes())
    if earlier["finished"] and not resuming:
        return "it holds a finished run"
    # A run that stopped before it learned anything, as after a mistyped flag, has nothing to lose.
    if not resuming and not any(
        any(folder.glob(name)) for name in (f"{CHECKPOINTS}/*", "model.ckpt", "*.html", "predictions.csv")
    ):
        return None
    if earlier["command"] != record["command"]:
        return f"it holds a run of `{earlier['command']}`"
    if (folder / CONFIG).is_file():
        # Read through the parser, so that settings which a later release adds get their defaults.
        before = Recipe.of(recipe.parser, recipe.parser.parse_path(folder / CONFIG))
        old, new = (yaml.safe_load(each.as_yaml()) for each in (before, recipe))
        # The hardware and the length of training may change on resuming, as in any Lightning run.
        free = ("trainer", "report") if resuming else ()
        if changed := [section for section in new if section not in free and old[section] != new[section]]:
            return f"its run has other `{changed[0]}` settings"
    return "its run had other scans, labels or splits" if earlier["data"] != record["data"] else None


def _name(command: str, recipe: Recipe) -> str:
    files = [Path(str(file)) for file in recipe.config.config or ()]
    stem = files[-1].stem if files and files[-1].name != CONFIG else "run"
    command = "sweep" if command == "fit" and recipe.config.sweep else command
    return stem if command == "fit" else f"{stem}-{command}".removeprefix("run-")


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
