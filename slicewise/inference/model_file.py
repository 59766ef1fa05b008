"""`model.ckpt`: tensors and plain values in one dictionary, which imports no class and names no patient or path."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch

from slicewise.atomic import replacing
from slicewise.errors import InputError

FORMAT = "slicewise"
# Raise this with any change to what the file holds or means, and migrate the older versions in `read_model_file`.
# A forest may hold a whole network's contents, which needs the same. Formats 3 and 4 added keys with defaults.
VERSION = 4


def write_model_file(path: Path, contents: dict[str, Any]) -> None:
    """Write the file whole or not at all."""
    # Given a path, torch would name the archive's folder after it.
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save({"format": FORMAT, "format_version": VERSION, **contents}, file)


def require_intact(path: Path) -> None:
    """Raise unless each part of a file from `torch.save` matches its CRC-32, which `torch.load` does not check."""
    try:
        with ZipFile(path) as archive:
            intact = archive.testzip() is None
    except PermissionError:
        raise
    except Exception:  # A damaged directory of parts can fail in any way.
        intact = False
    if not intact:
        raise InputError(f"{path} is damaged, or is not a slicewise model or checkpoint. Copy it again from its run.")


def read_model_file(path: Path) -> dict[str, Any]:
    """Read the file without running any code of its choosing."""
    if path.is_dir():
        path = path / "model.ckpt"
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Give the model.ckpt in a run's folder.")
    require_intact(path)
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not a slicewise model. Give a run's model.ckpt.") from error
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        resuming = isinstance(contents, dict) and "pytorch-lightning_version" in contents
        what = "a checkpoint for resuming training" if resuming else "not a slicewise model"
        raise InputError(f"{path} is {what}. Give the model.ckpt in a run's folder.")
    if contents["format_version"] > VERSION:
        raise InputError(f"{path} was written by a newer slicewise (format {contents['format_version']}). Upgrade.")
    if contents["format_version"] < 2 and (familiarity := contents.get("familiarity")):
        familiarity["features"] = [None] * len(familiarity["modalities"])
    return contents
