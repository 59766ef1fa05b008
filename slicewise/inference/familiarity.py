"""Whether a scan is like those that a model was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slicewise.errors import InputError
from slicewise.inference.appearance import ASPECTS, MEASURES, describe
from slicewise.inference.usual_range import UsualRange, ordinary

__all__ = ["Familiarity", "describe"]

# The share of new, familiar cases that may be flagged, divided among the modalities and aspects.
FALSE_ALARMS = 0.01
# Fewer patients than this say nothing about what is usual, so their modality is never flagged.
FEWEST_PATIENTS = 5

_OUTLINE = "its outline differs (another plane or body part?)"
# What a low and a high value say, by measure or else by aspect. The first that applies explains those below it.
REASONS = {
    "slices": ("it has far fewer slices", "it has far more slices"),
    "fill": (_OUTLINE, "it fills the frame (not a head, or cut off?)"),
    "skull": ("it seems to have no skull", "it seems to have a skull"),
    "scalp": ("its rim is darker (no scalp?)", "its rim is brighter (a scalp?)"),
    "outline": (_OUTLINE,) * 2,
    "contrast": ("its tissue contrast differs (another sequence?)",) * 2,
    "texture": ("it is smoother", "it is noisier or more detailed"),
}


@dataclass(frozen=True, eq=False)
class Familiarity:
    """What is usual in the training scans.

    Args:
        ranges: For each modality, the usual range of each aspect.
    """

    ranges: list[dict[str, UsualRange]]

    @classmethod
    def fit(cls, descriptions: np.ndarray, patients: Sequence[str]) -> Self:
        """Learn from the training cases' descriptions, (cases, modalities, measures), and each one's patient."""
        false_alarms = FALSE_ALARMS / descriptions.shape[1]
        return cls([_ranges(values, np.asarray(patients), false_alarms) for values in descriptions.swapaxes(0, 1)])

    def warning(self, description: np.ndarray, modalities: Sequence[str]) -> str:
        """One sentence on what is unlike the training scans, or "" for a familiar case."""
        if np.isnan(description).all():
            return "The scan is blank."
        found = {
            modality: reason
            for modality, values, ranges in zip(modalities, description, self.ranges, strict=True)
            if (reason := _reason(values, ranges))
        }
        if not found:
            return ""
        reasons = [f"in {name}, {reason}" if len(modalities) > 1 else reason for name, reason in found.items()]
        return f"Unlike the training scans: {'; '.join(reasons)}."

    def state(self) -> dict[str, Any]:
        """Plain values for the model file: means, covariances and limits, and nothing of any one case."""
        return {
            "modalities": [
                {aspect: {"measures": list(ASPECTS[aspect]), **usual.state()} for aspect, usual in ranges.items()}
                for ranges in self.ranges
            ]
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`."""
        for stored in state["modalities"]:
            if any(usual["measures"] != list(ASPECTS.get(aspect, ())) for aspect, usual in stored.items()):
                raise InputError(
                    "The model describes its training scans in measures that this version of slicewise does not have. "
                    "Use the version that trained it, or train it again."
                )
        return cls(
            [
                {aspect: UsualRange.from_state(usual) for aspect, usual in stored.items()}
                for stored in state["modalities"]
            ]
        )


def _columns(aspect: str) -> list[int]:
    return [MEASURES.index(name) for name in ASPECTS[aspect]]


def _ranges(values: np.ndarray, patients: np.ndarray, false_alarms: float) -> dict[str, UsualRange]:
    present = ~np.isnan(values).any(1)
    ranges = {}
    for aspect, measures in ASPECTS.items() if present.any() else ():
        cases, tolerances = values[present][:, _columns(aspect)], np.array(list(measures.values()))
        kept = ordinary(cases, tolerances)
        if len(set(owners := patients[present][kept])) >= FEWEST_PATIENTS:
            ranges[aspect] = UsualRange.fit(cases[kept], owners, tolerances, false_alarms / len(ASPECTS))
    return ranges


def _reason(description: np.ndarray, ranges: Mapping[str, UsualRange]) -> str:
    """Why one modality is unusual, or "". An absent one (NaN) exceeds no limit."""
    too_high = {}
    for aspect, usual in ranges.items():
        values = description[_columns(aspect)]
        if usual.distance(values) > usual.limit:
            deviations = usual.deviations(values)
            worst = np.abs(deviations).argmax()
            measure = list(ASPECTS[aspect])[worst]
            too_high[measure if measure in REASONS else aspect] = bool(deviations[worst] > 0)
    return next((wordings[too_high[name]] for name, wordings in REASONS.items() if name in too_high), "")
