"""Whether a scan is like those that a model was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slicewise.inference.appearance import MEASURES, describe

__all__ = ["Familiarity", "describe"]

TOLERANCES = np.array([measure.tolerance for measure in MEASURES.values()])


@dataclass(frozen=True, eq=False)
class Familiarity:
    """The usual range of each modality's description."""

    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, descriptions: np.ndarray, patients: Sequence[str]) -> Self:
        """Learn from (cases, modalities, measures) descriptions of the training cases."""
        return cls(np.nanmedian(descriptions, 0), np.hypot(np.nanstd(descriptions, 0), TOLERANCES))

    def warning(self, description: np.ndarray, modalities: Sequence[str]) -> str:
        """One sentence on what is unlike the training scans, or "" for a familiar case."""
        odd = (np.abs(description - self.centres) > 5 * self.spreads).any()
        return "The scan is unlike the training scans." if odd else ""

    def state(self) -> dict[str, Any]:
        """Plain values for the model file."""
        return {"centres": self.centres.tolist(), "spreads": self.spreads.tolist()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`."""
        return cls(np.array(state["centres"]), np.array(state["spreads"]))
