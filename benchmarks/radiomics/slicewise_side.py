"""Our side."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.radiomics.sides import BINS, REPEATS, answer, field_left, seconds, tumour
from slicewise.cohorts.cohort import Case
from slicewise.imaging.bias_field import correct_bias
from slicewise.imaging.masks import read_mask
from slicewise.imaging.readers import read_scan
from slicewise.parallel import in_parallel
from slicewise.radiomics import case_features, region_features


def from_arrays(cases: list[Path]) -> dict[str, Any]:
    """Seconds a case for every family at distance 1."""
    tumours = [tumour(case) for case in cases]

    def describe(case: Any) -> object:
        voxels, masks = case
        return [region_features(voxels, mask, bins=BINS, distances=[1]) for mask in masks.values()]

    describe(tumours[0])
    return {"seconds": seconds(lambda: _on_all_cores(describe, tumours), REPEATS) / len(cases)}


def from_files(cases: list[Path]) -> dict[str, Any]:
    """Seconds a case for the 1035 features with an empty cache, and what N4 leaves of the known field."""

    def describe(folder: Path, image: str = "biased.nii.gz") -> object:
        return case_features(Case("case", "case", None, {"t1ce": folder / image}, folder / "mask.nii.gz", "brats2017"))

    with TemporaryDirectory() as os.environ["SLICEWISE_CACHE"]:
        describe(cases[0], "original.nii.gz")
        taken = seconds(lambda: _on_all_cores(describe, cases)) / len(cases)
    left = [field_left(case, _n4(case / "biased.nii.gz"), _n4(case / "original.nii.gz")) for case in cases]
    return {"seconds": taken, "field_left": left}


def _n4(path: Path) -> np.ndarray:
    scan = read_scan(path)
    return correct_bias(scan, read_mask(path.with_name("mask.nii.gz"), scan).voxels).voxels


def _on_all_cores(work: Callable[[Any], object], cases: Iterable[Any]) -> list[object]:
    return list((in_parallel if len(os.sched_getaffinity(0)) > 1 else map)(work, cases))


if __name__ == "__main__":
    answer(from_arrays, from_files)
