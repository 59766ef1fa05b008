"""pictologics's side, through its public functions and through its pipeline."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pictologics import Image, RadiomicsPipeline
from pictologics.features import intensity, morphology, texture
from pictologics.preprocessing import apply_mask, discretise_image

from benchmarks.radiomics.sides import BINS, REPEATS, answer, seconds, tumour

TEXTURES = ["glcm", "glrlm", "glszm", "ngtdm"]


def from_arrays(cases: list[Path]) -> dict[str, Any]:
    """Seconds a case for the families that we have, at distance 1, by the faster of the two routes."""
    regions = [pair for case in cases for pair in _regions(case).values()]
    pipeline = RadiomicsPipeline()
    steps = [
        {"step": "discretise", "params": {"method": "FBN", "n_bins": BINS}},
        {"step": "extract_features", "params": {"families": ["intensity", "histogram", "morphology", *TEXTURES]}},
    ]
    pipeline.add_config("shared", steps)

    def describe_all(route: Any) -> object:
        return [route(image, mask) for image, mask in regions]

    times = []
    for route in (_by_family, partial(pipeline.run, config_names=["shared"])):
        describe_all(route)
        times.append(seconds(partial(describe_all, route), REPEATS) / len(cases))
    return {"seconds": min(times)}


def features(cases: list[Path]) -> dict[str, Any]:
    """By case and region, the families that it aggregates as we do, under its own names."""
    found = {}
    for case in cases:
        for region, (image, mask) in _regions(case).items():
            families = _by_family(image, mask)
            levels = discretise_image(image, "FBN", roi_mask=mask, n_bins=BINS).array
            families["glszm"] = texture.calculate_glszm_features(levels, mask.array, BINS)
            for distance in (1, 2, 3):
                ngtdm = texture.calculate_ngtdm_features(levels, mask.array, BINS, ngtdm_distance=distance)
                families[f"ngtdm{distance}"] = ngtdm
            found[f"{case.name}/{region}"] = {
                f"{family}_{name.rsplit('_', 1)[0]}": value
                for family, values in families.items()
                for name, value in values.items()
            }
    return {"features": found}


def _regions(case: Path) -> dict[str, tuple[Image, Image]]:
    """In the types and the memory order that its kernels take without a copy."""
    voxels, masks = tumour(case)
    placed = partial(Image, spacing=(1.0, 1.0, 1.0), origin=(0.0, 0.0, 0.0))
    image = placed(np.ascontiguousarray(voxels))
    return {name: (image, placed(np.ascontiguousarray(mask, np.uint8))) for name, mask in masks.items()}


def _by_family(image: Image, mask: Image) -> dict[str, dict[str, float]]:
    levels = discretise_image(image, "FBN", roi_mask=mask, n_bins=BINS)
    return {
        "intensity": intensity.calculate_intensity_features(apply_mask(image, mask)),
        "histogram": intensity.calculate_intensity_histogram_features(apply_mask(levels, mask), BINS),
        "shape": morphology.calculate_morphology_features(mask),
        "texture": texture.calculate_all_texture_features(levels.array, mask.array, BINS, families=TEXTURES),
    }


if __name__ == "__main__":
    answer(from_arrays, features)
