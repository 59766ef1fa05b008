"""The commands as Python functions. Each imports what it needs, so that reading and checking never pay for torch."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicewise.errors import InputError

if TYPE_CHECKING:
    from slicewise.evaluation.comparison import Comparison
    from slicewise.inference.model import Model
    from slicewise.training.run_folder import Run

Where = str | PathLike[str]
Settings = Mapping[str, Any] | None


def load(path: Where, device: str = "cpu") -> "Model":
    """Load a model file, or the one in a run's folder, onto a device such as "cpu" or "cuda"."""
    from slicewise.inference.model import load_model

    return load_model(Path(path).expanduser(), device)


def fit(recipe: Where, data: Where | None = None, out: Where | None = None, settings: Settings = None) -> "Run":
    """Train a recipe on one split by patient, and score its test patients.

    Args:
        recipe: A file, or a shipped recipe's name.
        data: A manifest or a cohort's folder. Without one, synthetic phantoms.
        out: The run's folder. Without it, a new one under runs/.
        settings: Any flags of the command, as in {"model.head": "patches"}. A value may be your own head, encoder,
            transform or callbacks.
    """
    return _run("fit", {"config": recipe, "data.root": data, "out": out}, settings)


def crossval(recipe: Where, data: Where | None = None, out: Where | None = None, settings: Settings = None) -> "Run":
    """Like `fit`, on each fold by patient. `settings` may hold `folds` or `repeats`."""
    return _run("crossval", {"config": recipe, "data.root": data, "out": out}, settings)


def test(model: "Where | Run", data: Where | None = None, out: Where | None = None, settings: Settings = None) -> "Run":
    """Score a run, its folder or a model file on another cohort, or without `data` on its run's own test cases."""
    return _run("test", {"ckpt_path": getattr(model, "folder", model), "data.root": data, "out": out}, settings)


def adapt(model: "Where | Run", data: Where, out: Where | None = None, settings: Settings = None) -> "Run":
    """Fit a run's model or a model file to a few labelled local cases. `metrics["adaptation"]` has before and after."""
    return _run("adapt", {"ckpt_path": getattr(model, "folder", model), "data.root": data, "out": out}, settings)


def report(
    run: "Where | Run", by: Sequence[str] = (), out: Where | None = None, data: Where | None = None
) -> dict[str, Any]:
    """Make a run's report again, with the figures broken down `by` more columns. Returns metrics.json's content."""
    from slicewise.commands.report import report

    return report(_path(run), **_flags(by=by, out=out, data=data))


def compare(*runs: "Where | Run", out: Where | None = None, **flags: Any) -> "Comparison":
    """Put runs and tables of predictions side by side, with the command's `flags`. See the result's `differences`."""
    from slicewise.commands.compare import compare

    return compare([_path(run) for run in runs], **_flags(out=out, **flags))


def index(folder: Where, out: Where, **flags: Any) -> None:
    """Write the manifest of a DICOM export, with the command's `flags`, such as `labels` and `columns`."""
    from slicewise.commands.index import index

    index(_path(folder), **_flags(out=out, **flags))


def check(cohort: Where, **flags: Any) -> None:
    """Print a cohort's problems and draw its contact sheet, with the command's `flags`. An error is raised."""
    from slicewise.commands.check import check

    check(_path(cohort), **_flags(**flags))


def _flags(**flags: Any) -> dict[str, Any]:
    """As the command line would parse them."""
    paths = {name: _path(flags[name]) for name in ("out", "data", "labels", "rules") if flags.get(name)}
    return flags | paths | {name: [flags[name]] for name in ("by", "column") if isinstance(flags.get(name), str)}


def _path(place: Any) -> Path:
    return Path(getattr(place, "folder", place)).expanduser()


def _run(command: str, named: Mapping[str, object], settings: Settings) -> "Run":
    for key, value in named.items():
        if not isinstance(value, str | PathLike | None):
            raise InputError(f"{key} must be a path, not a {type(value).__name__}.")
    # Importing the libraries adds warning filters, and a Trainer changes torch's own settings. All are put back.
    with warnings.catch_warnings(), ExitStack() as restore:
        import torch

        from slicewise.commands.recipes import run

        restore.enter_context(torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())))
        strict = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
        restore.callback(torch.use_deterministic_algorithms, strict[0], warn_only=strict[1])
        restore.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        flags, objects = [], {}
        for key, value in (
            {key: value for key, value in named.items() if value is not None} | dict(settings or {})
        ).items():
            try:
                text = (
                    value
                    if isinstance(value, str | PathLike)
                    else json.dumps(value, default=lambda each: each.tolist())
                )
                flags.append(f"--{key}={text}")
            except AttributeError:
                objects[key] = value
        return run(command, flags, objects)
