"""The `forest` section of a recipe. A forest has no epochs, and so needs no LightningModule."""

from dataclasses import dataclass
from typing import Literal

from slicewise.errors import require
from slicewise.imaging.tumour_slices import CHOICES, CnnMethod
from slicewise.radiomics.settings import MAX_BINS, RadiomicsSettings


@dataclass
class ForestSettings:
    """The random forest of `--method forest`, and its features.

    It also reads data.bias_correction, data.plane, model.inner_folds and model.sensitivity. Its CNN is model.encoder,
    with model.weights.

    Args:
        features: Radiomics of the tumour's regions, or a pretrained network's features of slices.
        cnn_method: 1 is the largest tumour slice, cropped. 2 is every tumour slice, cropped. 3 is the largest, whole.
            4 is all slices, whole, and predicts with no mask.
        trees: How many.
        inner_trees: How many in each forest of the inner folds, which only set the threshold. Without it, as many as
            `trees`, or a tenth of that for methods 2 and 4, which also average over slices.
        unit_norm: Scale each feature vector to length 1.
        bins: Grey levels for radiomic texture.
        normalisation: For radiomics, z-scores against white matter or the scan's own units.
        voxel_mm: For radiomics, resample to cubic voxels of this size.
    """

    features: Literal["radiomics", "cnn"] = "radiomics"
    cnn_method: CnnMethod = 1
    trees: int = 200
    inner_trees: int | None = None
    unit_norm: bool = True
    bins: int = RadiomicsSettings.bins
    normalisation: Literal["whitestripe", "none"] = RadiomicsSettings.normalisation
    voxel_mm: float | None = None

    def __post_init__(self) -> None:
        for name in ("trees", "inner_trees"):
            require(f"forest.{name}", getattr(self, name), low=1, high=10_000)
        require("forest.bins", self.bins, low=2, high=MAX_BINS)
        require("forest.voxel_mm", self.voxel_mm, low=0.01, high=100)

    @property
    def by_slice(self) -> bool:
        """Whether a case has a row for each of several slices."""
        return self.features == "cnn" and CHOICES[self.cnn_method].slices != "largest"

    @property
    def trees_inside(self) -> int:
        """`inner_trees`, or its default."""
        return self.inner_trees or (max(self.trees // 10, 1) if self.by_slice else self.trees)
