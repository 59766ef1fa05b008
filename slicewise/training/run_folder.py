"""A run's folder belongs to one run: claim a new one, or carry on in one that was interrupted."""

import json
import platform
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from slicewise import __version__
from slicewise.atomic import replacing
from slicewise.cohorts.splits import Split
from slicewise.cohorts.tables import write_table
from slicewise.console import say
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.errors import InputError
from slicewise.inference.model import Model, load_model
from slicewise.outputs import checksum
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe

RUNS = Path("runs")
CONFIG, PROVENANCE, LOCK, CHECKPOINTS = "config.yaml", "provenance.json", ".lock", "checkpoints"
MODEL, SPLITS, VALIDATION = "model.ckpt", "splits.csv", "validation.csv"
RESULTS = (MODEL, "*.csv", "*.html", "metrics.json", "context.json", "figures/*", "tables/*")
PACKAGES = ("torch", "pytorch-lightning", "monai", "timm", "numpy", "scikit-learn")


@dataclass(eq=False)
class Run:
    """A finished run: its `folder`, the content of metrics.json, and the table of predictions.csv."""

    folder: Path
    metrics: dict[str, Any] = field(default_factory=dict, repr=False)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    model_path: Path | None = field(default=None, repr=False)

    @cached_property
    def model(self) -> Model:
        """The one that it trained or tested, on the CPU."""
        return load_model(self.model_path or self.folder, "cpu")


def folder_of(checkpoint: Path) -> Path:
    """The run that a model or checkpoint belongs to. The file itself may not have been written yet."""
    folder = checkpoint if checkpoint.is_dir() else checkpoint.parent
    return folder.parent if folder.name == CHECKPOINTS else folder


@contextmanager
def claimed(
    command: str, recipe: Recipe, cohort: PreparedCohort, splits: Sequence[Split], ranks: Ranks
) -> Iterator[Path]:
    """Claim a folder, start the other processes, and hold the folder until the run ends."""
    digest = cohort.digest([cases for split in splits for cases in split.parts.values()])
    versions = {"slicewise": __version__, "python": platform.python_version()} | {
        each: version(each) for each in PACKAGES
    }
    record = {"command": command, "seed": recipe.seed, "data": digest, "finished": False, "versions": versions}
    record["scans"] = " ".join(sorted(each for case in cohort.cases for each in cohort.named_scans(case)))
    trains, folder = command in ("fit", "crossval"), Path()
    if trains and (outlines := getattr(recipe.module, "outlines", None)):
        file = Path(outlines).expanduser()
        record["outlines"] = checksum(file / MODEL if file.is_dir() else file)
    with ExitStack() as lock:
        if ranks.is_global_zero:
            folder = _lock(
                command, recipe, record, folder_of(path) if trains and (path := recipe.config.ckpt_path) else None, lock
            )
            write_text(folder / PROVENANCE, json.dumps(record, indent=2))
            write_text(folder / CONFIG, recipe.as_yaml())
            parts = [
                (split.fold, part, case) for split in splits for part, cases in split.parts.items() for case in cases
            ]
            rows = [
                {"case": case.id, "patient": case.patient, "fold": fold, "split": part} for fold, part, case in parts
            ]
            write_table(rows, folder / SPLITS)
        ranks.start()
        folder = ranks.broadcast(folder)
        say(f"Run: {folder}")
        try:
            yield folder
        except (KeyboardInterrupt, SystemExit, OSError, RuntimeError) as error:
            if trains:
                last = shlex.quote(str(folder / CHECKPOINTS / "last.ckpt"))
                error.add_note(f"To resume, repeat the command, or run: slicewise {command} --ckpt_path {last}")
            raise
        if ranks.is_global_zero:
            files = [file for pattern in RESULTS for file in sorted(folder.glob(pattern))]
            written = {file.relative_to(folder).as_posix(): checksum(file) for file in files}
            write_text(folder / PROVENANCE, json.dumps(record | {"finished": True, "files": written}, indent=2))


def write_text(path: Path, text: str) -> None:
    """Write one of a run's files whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _lock(command: str, recipe: Recipe, record: dict[str, Any], resumed: Path | None, held: ExitStack) -> Path:
    if resumed and (conflict := _conflict(resumed, recipe, record, resuming=True)):
        raise InputError(f"{resumed} cannot be resumed: {conflict}. Start a new run, without --ckpt_path.")
    files = [Path(str(file)) for file in recipe.config.config or ()]
    stem = files[-1].stem if files and files[-1].name != CONFIG else "run"
    kind = "sweep" if command == "fit" and recipe.config.sweep else command
    name, named = stem if kind == "fit" else f"{stem}-{kind}".removeprefix("run-"), recipe.config.out or resumed
    for folder in [named] if named else (RUNS / f"{name}-{number}" for number in count(1)):
        again = resumed is not None and folder.resolve() == resumed.resolve()
        written = json.loads((folder / PROVENANCE).read_bytes()).get("files", {}) if again else {}
        if edited := [
            name for name, own in written.items() if (folder / name).exists() and checksum(folder / name) != own
        ]:
            raise InputError(f"{folder / edited[0]} has been changed, and would be replaced. Give --out a new folder.")
        if again or not (conflict := _conflict(folder, recipe, record, resuming=False)):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(folder / LOCK, blocking=False))
            except Timeout:
                conflict = "another run is writing to it"
                continue
            if resumed and not again and (resumed / CHECKPOINTS).is_dir():
                shutil.copytree(resumed / CHECKPOINTS, folder / CHECKPOINTS, dirs_exist_ok=True)
            return Path(folder)
    raise InputError(f"{named} cannot be used: {conflict}. Give --out a new folder.")


def _conflict(folder: Path, recipe: Recipe, record: dict[str, Any], resuming: bool) -> str | None:
    """Why this run cannot go on in the folder, if it cannot."""
    if folder.exists() and not folder.is_dir():
        return "it is a file"
    if not (folder / PROVENANCE).is_file():
        return "it holds other files" if any(not file.name.startswith(".") for file in folder.glob("*")) else None
    try:
        earlier = json.loads((folder / PROVENANCE).read_bytes())
        finished, command, digest = earlier["finished"], earlier["command"], earlier["data"]
    except (ValueError, KeyError, TypeError):
        return f"its {PROVENANCE} is damaged, or is not slicewise's"
    if finished and not resuming:
        return "it holds a finished run"
    # A run that stopped before it learned anything, as after a mistyped flag, has nothing to lose.
    if not resuming and not any(
        any(folder.glob(name)) for name in (f"{CHECKPOINTS}/*", MODEL, "*.html", "predictions.csv")
    ):
        return None
    if command != record["command"]:
        return f"it holds a run of `{command}`"
    if (folder / CONFIG).is_file() and (folder / CONFIG).read_bytes() != recipe.as_yaml().encode():
        # Read through the parser, so that settings which a later release adds get their defaults.
        try:
            old, new = map(
                yaml.safe_load, (recipe.as_yaml(recipe.parser.parse_path(folder / CONFIG)), recipe.as_yaml())
            )
        except InputError:
            return f"its {CONFIG} cannot be read here"
        # The hardware and the length of training may change on resuming, as in any Lightning run.
        free = ("trainer", "report") if resuming else ()
        if changed := [key for key in old | new if key not in free and old.get(key) != new.get(key)]:
            return f"its run has other `{changed[0]}` settings"
    if earlier.get("outlines") != record.get("outlines"):
        return "its run's outlines came from another model"
    return "its run had other scans, labels or splits" if digest != record["data"] else None
