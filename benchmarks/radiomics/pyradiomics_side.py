"""The side of SimpleITK's N4 and PyRadiomics."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from benchmarks.radiomics.sides import BINS, REGIONS, answer, field_left, seconds, tumour
from radiomics import setVerbosity
from radiomics.featureextractor import RadiomicsFeatureExtractor

FAMILIES = ("firstorder", "shape", "glcm", "glrlm", "glszm", "ngtdm")
SHRINK = 4


def from_files(cases: list[Path]) -> dict[str, Any]:
    """Seconds a case for N4 and the five regions, at distance 1 only, and what N4 leaves of the known field."""
    extractor, corrected, taken, left = _extractor(), [], 0.0, []

    def describe() -> None:
        corrected.append(_n4(case / "biased.nii.gz"))
        labels = sitk.GetArrayFromImage(sitk.ReadImage(str(case / "mask.nii.gz")))
        for members in REGIONS.values():
            if (inside := np.isin(labels, members)).any():
                mask = sitk.GetImageFromArray(inside.view(np.uint8))
                mask.CopyInformation(corrected[-1])
                extractor.execute(corrected[-1], mask)

    for case in cases:
        taken += seconds(describe)
        both = corrected.pop(), _n4(case / "original.nii.gz")
        left.append(field_left(case, *(sitk.GetArrayViewFromImage(image).T for image in both)))
    return {"seconds": taken / len(cases), "field_left": left}


def features(cases: list[Path]) -> dict[str, Any]:
    """By case and region, under its own names."""
    extractor, found = _extractor(), {}
    for case in cases:
        voxels, masks = tumour(case)
        for region, mask in masks.items():
            values = extractor.execute(sitk.GetImageFromArray(voxels.T), sitk.GetImageFromArray(mask.T.view(np.uint8)))
            values["original_firstorder_Kurtosis"] -= 3  # IBSI's is the excess
            found[f"{case.name}/{region}"] = {name.removeprefix("original_"): value for name, value in values.items()}
    return {"features": found}


def _extractor() -> RadiomicsFeatureExtractor:
    setVerbosity(logging.ERROR)
    extractor = RadiomicsFeatureExtractor(binCount=BINS, additionalInfo=False)
    extractor.disableAllFeatures()
    for family in FAMILIES:
        extractor.enableFeatureClassByName(family)
    return extractor


def _n4(path: Path) -> sitk.Image:
    """With its default levels and iterations, on the brain outside the tumour, as ours is."""
    image = sitk.ReadImage(str(path), sitk.sitkFloat32)
    labels = sitk.ReadImage(str(path.with_name("mask.nii.gz")), sitk.sitkUInt8)
    labels.CopyInformation(image)
    small, small_labels = (sitk.Shrink(each, [SHRINK] * 3) for each in (image, labels))
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(small, (small > 0) & (small_labels == 0))
    return image / sitk.Exp(n4.GetLogBiasFieldAsImage(image))


if __name__ == "__main__":
    answer(from_files, features)
