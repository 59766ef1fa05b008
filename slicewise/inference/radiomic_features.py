"""A case's radiomics, as one row for a forest."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from slicewise.cohorts.cohort import Case
from slicewise.errors import InputError
from slicewise.imaging.readers import read_scan
from slicewise.imaging.tumour_slices import Content
from slicewise.inference.forest_features import read_tumour, required_mask
from slicewise.radiomics import RadiomicsSettings, case_features


@dataclass(frozen=True)
class RadiomicFeatures:
    """See `ForestFeatures`.

    Args:
        settings: What shapes them.
        scheme: That of the training masks, which a mask with several labels and no scheme of its own is taken to
            share. With `binary`, only the whole tumour is described, whatever the mask.
    """

    settings: RadiomicsSettings
    scheme: str

    def rows(self, case: Case) -> np.ndarray:
        return np.array([list(self._features(case).values())])

    def contents(self, case: Case) -> np.ndarray:
        return np.array([Content.TUMOUR])

    def names(self, case: Case) -> list[str]:
        return list(self._features(case))

    def state(self) -> dict[str, Any]:
        return {"kind": "radiomics", "settings": asdict(self.settings), "scheme": self.scheme}

    def _features(self, case: Case) -> dict[str, float]:
        return dict(sorted(case_features(replace(case, mask_scheme=self._scheme_of(case)), self.settings).items()))

    def _scheme_of(self, case: Case) -> str:
        mask = required_mask(case, "the tumour's regions")
        if self.scheme == "binary":
            return self.scheme
        if case.mask_scheme is None:
            labels = read_tumour(mask, read_scan(case.images[self.settings.modality])).voxels
            if np.ptp(labels[labels != 0]):
                return self.scheme
        elif case.mask_scheme != "binary":
            return case.mask_scheme
        raise InputError(
            f"{mask} is a binary mask, but this model needs necrosis, oedema and enhancing tumour labelled apart. "
            "Give such a mask, or train with --data.mask_scheme binary. If this tumour really has only one of the "
            f"three, say what its number means, as in --mask_scheme {self.scheme}."
        )


def from_state(state: dict[str, Any], device: str) -> RadiomicFeatures:
    """The features that `state` was taken of. They are computed on the CPU."""
    return RadiomicFeatures(RadiomicsSettings(**state["settings"]), state["scheme"])
