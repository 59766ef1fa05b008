"""Whether a scan is so unlike those that a model learned from that its answer should not be trusted.

Another sequence, or no head, always earns a warning. A scan that is only odd, as from another scanner, seldom changes a
sure answer, so it earns one only beside an unsure answer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slicewise.inference.appearance import ASPECTS, MEASURES, describe
from slicewise.inference.usual_range import FeatureRange, UsualRange, ordinary

__all__ = ["Familiarity", "describe"]

# The shares of new, familiar cases outside the ranges of the measures and of the features, over all modalities.
FALSE_ALARMS, ODD_SHARE = 0.003, 0.04
# Features and measures at these multiples of their limit earn a warning whatever the answer. Plain T1 is close to T1ce.
FAR, FAR_FROM_ENHANCED, FAR_MEASURES = 2.5, 1.25, 1.4
# Scans with this much `enhancement` have contrast. Beside such training scans, one has none if it is so many SDs below
# them and also below a level. Less will do for a scan that is odd in other ways.
ENHANCED, UNENHANCED, ODD_UNENHANCED = 0.6, (2.0, 0.3), (1.0, 0.6)
# Fewer patients than this say nothing about what is usual, so their modality is never flagged.
FEWEST_PATIENTS = 5
# A feature's spread means nothing below this share of the typical feature's.
FEATURE_TOLERANCE = 0.1

NO_CONTRAST = "its vessels do not enhance (FLAIR, or T1 without contrast?)"
CONTRAST = "its vessels enhance (T1 with contrast?)"
ODD_FEATURES = "it looks different to the encoder (another sequence or scanner?)"
# What a low and a high value say, by aspect. The first that applies explains those below it.
REASONS = {
    "slices": ("it has far fewer slices", "it has far more slices"),
    "outline": ("its shape differs (another body part?)", "it fills the frame (not a head, or cut off?)"),
    "contrast": ("its tissue contrast differs (another sequence?)",) * 2,
    "rim": ("it seems to have no skull", "it seems to have a skull"),
}


@dataclass(frozen=True, eq=False)
class Familiarity:
    """What is usual in the training scans.

    Args:
        ranges: For each modality, the usual range of each aspect.
        features: For each modality, that of a frozen pretrained encoder's mean features, where the model has one.
        local: The same for each cohort that the model was adapted to. A scan within one's ranges gets no warning.
    """

    ranges: list[dict[str, UsualRange]]
    features: list[FeatureRange | None]
    local: tuple["Familiarity", ...] = ()

    @classmethod
    def fit(cls, descriptions: np.ndarray, patients: Sequence[str], features: np.ndarray | None = None) -> Self:
        """Learn from the training cases.

        Args:
            descriptions: (cases, modalities, measures).
            patients: Each case's.
            features: (cases, modalities, width).
        """
        ranges, feature_ranges, share = [], [], 1 / descriptions.shape[1]
        for modality, described in enumerate(descriptions.swapaxes(0, 1)):
            present = ~np.isnan(described).any(1)
            owners = np.asarray(patients)[present]
            ranges.append(_aspect_ranges(described[present], owners, share * FALSE_ALARMS / len(REASONS)))
            own = np.empty(0) if features is None else features[present, modality]
            feature_ranges.append(_feature_range(own, owners, share * ODD_SHARE))
        return cls(ranges, feature_ranges)

    def warning(
        self, description: np.ndarray, modalities: Sequence[str], features: np.ndarray | None = None, sure: bool = False
    ) -> str:
        """One sentence on what is unlike the training scans, or "". `sure` says that the model's answer is."""
        if np.isnan(description).all():
            return "The scan is blank."
        found = {}
        for index in np.flatnonzero(~np.isnan(description).any(1)).tolist():
            own, aspects = description[index], self.ranges[index].keys()
            # A few patients give wide ranges. Widened again for a sure answer, they would hold another sequence.
            local = (each for each in self.local if each.ranges[index].keys() >= aspects)
            if (reason := self._reason(index, own, features, sure)) and all(
                each._reason(index, own, features, sure=False) for each in local
            ):
                found[modalities[index]] = reason
        if not found:
            return ""
        reasons = [f"in {name}, {reason}" if len(modalities) > 1 else reason for name, reason in found.items()]
        return f"Unlike the training scans: {'; '.join(reasons)}."

    def _reason(self, index: int, description: np.ndarray, features: np.ndarray | None, sure: bool) -> str:
        """Why one modality earns a warning, or ""."""
        ranges, usual, beyond, found = self.ranges[index], self.features[index], {}, dict[str, str]()
        for aspect in filter(ranges.__contains__, REASONS):
            values = description[_columns(aspect)]
            if (multiple := ranges[aspect].distance(values) / ranges[aspect].limit) > 1:
                beyond[aspect] = REASONS[aspect][int(ranges[aspect].deviations(values).sum() > 0)]
                found |= {aspect: beyond[aspect]} if multiple > FAR_MEASURES else {}
        distance = usual.distance(features[index]) / usual.limit if usual and features is not None else 0
        rim, far = found.pop("rim", ""), distance > FAR
        odd = next(iter(beyond.values()), ODD_FEATURES if distance > 1 else "")
        if vessels := ranges.get("enhancement"):
            value, (spreads, level) = description[_columns("enhancement")], ODD_UNENHANCED if odd else UNENHANCED
            if vessels.centre[0] > ENHANCED:
                far = distance > FAR_FROM_ENHANCED if usual else bool(rim)
                if vessels.deviations(value)[0] < -spreads and value[0] < level:
                    found["enhancement"] = NO_CONTRAST
            elif odd and vessels.deviations(value)[0] > spreads and value[0] > ENHANCED:
                found["enhancement"] = CONTRAST
        # An older model has no range for the vessels, so an odd scan may well be another sequence.
        return next(iter(found.values()), "" if sure and vessels and not far else odd)

    def state(self) -> dict[str, Any]:
        """Plain values for the model file: means, covariances and limits, and nothing of any one case."""
        return {
            "modalities": [
                {aspect: {"measures": list(ASPECTS[aspect]), **usual.state()} for aspect, usual in ranges.items()}
                for ranges in self.ranges
            ],
            "features": [usual and usual.state() for usual in self.features],
            "local": [each.state() for each in self.local],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`. Of an older model's measures, those that are still taken are kept."""
        return cls(
            [
                {
                    aspect: UsualRange.from_state(usual).of([usual["measures"].index(name) for name in ASPECTS[aspect]])
                    for aspect, usual in stored.items()
                    if aspect in ASPECTS
                }
                for stored in state["modalities"]
            ],
            [usual and FeatureRange.from_state(usual) for usual in state["features"]],
            tuple(map(cls.from_state, state.get("local", ()))),
        )


def _columns(aspect: str) -> list[int]:
    return [MEASURES.index(name) for name in ASPECTS[aspect]]


def _aspect_ranges(values: np.ndarray, patients: np.ndarray, outside: float) -> dict[str, UsualRange]:
    fitted = {
        aspect: _range(UsualRange, values[:, _columns(aspect)], patients, np.array(list(measures.values())), outside)
        for aspect, measures in ASPECTS.items()
    }
    return {aspect: usual for aspect, usual in fitted.items() if usual}


def _feature_range(values: np.ndarray, patients: np.ndarray, outside: float) -> FeatureRange | None:
    tolerance = FEATURE_TOLERANCE * np.median(values.std(0)) if len(values) else 0
    return _range(FeatureRange, values, patients, np.array(max(tolerance, 1e-6)), outside)


def _range[Range: UsualRange](
    kind: type[Range], values: np.ndarray, patients: np.ndarray, tolerances: np.ndarray, outside: float
) -> Range | None:
    """Fitted without the strays, if that leaves enough patients."""
    if len(values):
        kept = ordinary(values, tolerances)
        if len(set(patients[kept])) >= FEWEST_PATIENTS:
            return kind.fit(values[kept], patients[kept], tolerances, outside)
    return None
