"""Finished runs, read back from their folders."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from slicewise.cohorts.labels import EXCLUDE
from slicewise.cohorts.names import abridged, column_key, label_key
from slicewise.cohorts.review import FLATTERED
from slicewise.cohorts.tables import read_table
from slicewise.errors import InputError
from slicewise.evaluation.answers import Answers

# With covariates, a run also has the predictions of these alone.
ALONE = {"covariates": "predictions-covariates.csv", "images": "predictions-images.csv"}
RESTORE = "Restore the file that the run wrote."


@dataclass(frozen=True)
class Run:
    """A run's test predictions, under a name that tells it from the others.

    A table of classes alone is not `scored`, and so has no AUC. The `note` says how a table was read, or
    that the labels were reviewed.
    """

    name: str
    answers: Answers
    positive: str | None
    synthetic: bool
    patients_known: bool = True
    from_table: bool = False
    scored: bool = True
    note: str = ""


def run_folder(path: Path) -> Path:
    """The folder of a finished run, given that or a file in it."""
    folder = path.parent if path.is_file() else path
    for name in ("metrics.json", "predictions.csv"):
        if not (folder / name).is_file():
            raise InputError(f"{path} has no {name}. Give the folder of a finished fit, crossval or test.")
    return folder


def short_names(paths: Sequence[Path]) -> list[str]:
    """The fewest last parts that differ."""
    paths, depth = [path.resolve() for path in paths], 1
    while len({path.parts[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
    return [f"{name} ({place + 1})" if name in names[:place] else name for place, name in enumerate(names)]


def read_run(path: Path, name: str) -> Run:
    """From its folder, or from one of its tables of predictions."""
    metrics = read_metrics(run_folder(path))
    _, answers = read_predictions(path if path.is_file() else path / "predictions.csv", metrics["classes"])
    note = next((f"{name}: {notice}" for notice in metrics["notices"] if FLATTERED in notice), "")
    return Run(name, answers, metrics["positive"], metrics["synthetic"], metrics["patients_known"], note=note)


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """One of a run's files, which has those keys. Empty if it is not there."""
    try:
        content = json.loads(path.read_bytes())
        return content | {key: content[key] for key in keys}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or not slicewise's. {RESTORE}") from error


def read_metrics(folder: Path) -> dict[str, Any]:
    """Of a run that tested some cases, with what the first release did not record."""
    metrics = read_json(folder / "metrics.json", "title", "classes", "positive", "synthetic", "by_case", "by_column")
    if metrics["by_case"] is None:
        raise InputError(f"{folder} tested no case, so it has no results. Give a run that did.")
    return {"patients_known": True, "labels": {}, "notices": []} | metrics


def read_data_settings(folder: Path) -> dict[str, Any]:
    """The `data` of the run's config.yaml, if it has one."""
    path = folder / "config.yaml"
    try:
        return dict(yaml.safe_load(path.read_bytes())["data"]) if path.is_file() else {}
    except (yaml.YAMLError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. {RESTORE}") from error


def label_spellings(folder: Path, classes: str | Mapping[str, Sequence[str]] | None) -> dict[str, str]:
    """The class, or `EXCLUDE`, of each `label_key` that `classes` or the run's cohort or recipe has."""
    try:
        # This loader leaves `no` and `01` as text.
        loaded = dict(yaml.load(classes, yaml.BaseLoader) if isinstance(classes, str) else classes or {})
        given = {str(name): [labels] if isinstance(labels, str) else list(labels) for name, labels in loaded.items()}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"--classes is {classes}. Write it as '{{CLASS: [LABEL, ...], ...}}'.") from error
    metrics, listed = read_metrics(folder), read_data_settings(folder).get("classes")
    names = {label_key(name): name for name in (*metrics["classes"], EXCLUDE)}
    if unknown := [name for name in given if label_key(name) not in names]:
        raise InputError(f"--classes names '{unknown[0]}', but the classes are {abridged(metrics['classes'])}.")
    own, listed = {name: [name] for name in metrics["classes"]}, listed if isinstance(listed, dict) else {}
    return {
        label_key(str(label)): names.get(label_key(str(name)), EXCLUDE)
        for mapping in (listed, own, metrics["labels"], given)
        for name, labels in mapping.items()
        for label in labels
    }


def read_predictions(path: Path, classes: Sequence[str]) -> tuple[pd.DataFrame, Answers]:
    """A table in the form of predictions.csv."""
    frame = read_table(path, expect=["case", "patient", "fold", "label", "predicted"])
    # Headers are read in lower case.
    frame = frame.rename(columns={column_key(f"p_{label}"): f"p_{label}" for label in classes})
    try:
        answers = Answers.from_frame(frame, classes)
    except KeyError as error:
        raise InputError(f"{path} lacks a column: {error}. {RESTORE}") from error
    except ValueError as error:
        raise InputError(f"{path} has been changed ({error}). {RESTORE}") from error
    if not answers.patients:
        raise InputError(f"{path} has no rows. {RESTORE}")
    return frame, answers
