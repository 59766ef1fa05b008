"""Classifiers of brain MRI. For research, not diagnosis.

`slicewise.load("model.ckpt").predict("scan.nii.gz").probabilities` is all that applying a model takes.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from slicewise.errors import InputError

if TYPE_CHECKING:
    from slicewise.inference.model import Model

__version__ = "0.1.0"
__all__ = ["InputError", "load"]


def load(path: str | Path, device: str = "cpu") -> "Model":
    """Load a model file, or the one in a run's folder, onto a device such as "cpu" or "cuda"."""
    # Imported here so that reading, checking and radiomics never pay for torch.
    from slicewise.inference.model import load_model

    return load_model(Path(path).expanduser(), device)
