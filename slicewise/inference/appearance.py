"""What a scan looks like, in a few numbers that a tumour hardly moves.

Each is a median over a few central slices, or over their spokes or wedges, so what lies in fewer than half does not
count. Model files store the usual values by name: a measure that changes its meaning must change its name.
"""

import numpy as np
from scipy import ndimage

from slicewise.imaging.brain import AIR, THIN
from slicewise.imaging.morphology import closed
from slicewise.imaging.slicing import Slices
from slicewise.inference.spokes import sample_spokes

# By aspect, each measure with its tolerance: a spread that means nothing, however alike the training scans are.
ASPECTS = {
    "slices": {"log_slices": 0.25},
    "rim": {"skull": 0.04, "scalp": 0.06},
    "outline": {"fill": 0.015},
    "contrast": {
        "tissue_level": 0.04,
        "darkest_tissue": 0.04,
        "dark_tissue": 0.015,
        "bright_tissue": 0.015,
        "brightest_tissue": 0.03,
        "skew": 0.07,
        "cortex": 0.03,
        "ridges": 0.04,
    },
    "enhancement": {"enhancement": 0.1},
}
MEASURES = tuple(name for measures in ASPECTS.values() for name in measures)

# Where in the stack the slices are taken.
HEIGHTS, VESSEL_HEIGHTS = np.linspace(0.35, 0.7, 5), np.linspace(0.25, 0.75, 12)
WEDGES = 8
# Steps along a spoke. The inner half is left out, because one tumour there would lie in every wedge.
BRAIN, RIM, SCALP = slice(19, 32), slice(30, None), slice(35, None)
WHITE_MATTER, CORTEX = slice(19, 25), slice(27, 32)
# What lies deeper in the head than this share of a slice's longer side is within the skull.
DEPTH = 0.1


def describe(slices: Slices) -> np.ndarray:
    """(modalities, len(MEASURES)). An absent modality is a row of NaN."""
    count, modalities = slices.pixels.shape[:2]
    chosen, more = (slices.pixels[np.unique((each * count).astype(int))] for each in (HEIGHTS, VESSEL_HEIGHTS))
    description = np.full((modalities, len(MEASURES)), np.nan)
    for modality in range(modalities):
        if not any(image.any() for image in slices.pixels[:, modality]):
            continue
        spokes = sample_spokes(chosen[:, modality])
        level = max(float(np.median(spokes.values[..., BRAIN])), 0.02)
        values = spokes.values / level
        samples = _rim(values) | _contrast(values) | {"fill": (spokes.lengths**2).mean(1) * np.pi / 4}
        samples["enhancement"] = np.array(list(map(_enhancement, more[:, modality].astype(np.float32))))
        samples |= {"log_slices": np.log(count), "tissue_level": np.log(level)}
        description[modality] = [np.median(samples[name]) for name in MEASURES]
    return description


def _rim(values: np.ndarray) -> dict[str, np.ndarray]:
    """Bone is a dark gap with something brighter beyond it."""
    inwards = values[..., RIM][..., ::-1]
    beyond = np.maximum.accumulate(inwards, axis=2)
    return {"skull": ((beyond - inwards) / (beyond + 0.3)).max(2), "scalp": np.log(values[..., SCALP].max(2) + 0.2)}


def _contrast(values: np.ndarray) -> dict[str, np.ndarray]:
    brain = values[..., BRAIN]

    def by_wedge(samples: np.ndarray) -> np.ndarray:
        return samples.reshape(len(values) * WEDGES, -1)

    darkest, dark, middle, bright, brightest = np.quantile(by_wedge(brain), [0.05, 0.25, 0.5, 0.75, 0.95], axis=1)
    bend = by_wedge(2 * brain[..., 2:-2] - brain[..., :-4] - brain[..., 4:])
    return {
        "darkest_tissue": darkest - middle,
        "dark_tissue": dark - middle,
        "bright_tissue": bright - middle,
        "brightest_tissue": brightest - middle,
        "skew": (brightest + darkest - 2 * middle) / (brightest - darkest + 0.02),
        "cortex": np.median(values[..., CORTEX], axis=2) - np.median(values[..., WHITE_MATTER], axis=2),
        # Whether thin structures (sulci, vessels) are bright or dark.
        "ridges": (bend * np.abs(bend)).mean(1) / ((bend**2).mean(1) + 1e-4),
    }


def _enhancement(image: np.ndarray) -> float:
    """How much a slice looks like T1 with contrast: about 1 if it is, and 0 or less for FLAIR and plain T1.

    Contrast makes a few thin structures, the vessels and the choroid plexus, far brighter than the rest. And unlike
    FLAIR, T1 has darker tissue beside the fluid, where the grey matter is, than away from it.
    """
    width = 2 * max(1, round(np.sqrt(image.size) / 90)) + 1
    # A third of the resolution is enough for that, and far quicker.
    depth = 3 * ndimage.distance_transform_edt(np.pad(closed(image[None, ::3, ::3] > AIR, THIN)[0], 1))[1:-1, 1:-1]
    inner = (depth >= min(DEPTH * max(image.shape), depth.max())).repeat(3, 0).repeat(3, 1)
    (box,) = ndimage.find_objects(inner[: len(image), : image.shape[1]].view(np.uint8))
    inner = inner[box]
    pixels = image[box] / max(np.median(image[box][inner]), 0.02)
    thin = (pixels - ndimage.grey_opening(pixels, width).clip(1)).clip(0)
    common, brightest = np.log(np.quantile(thin[inner], [0.9, 0.998]) + 0.02)
    dark = pixels < 0.75
    tissue = inner & (pixels < 1.3) & ~ndimage.maximum_filter(dark, 3)
    near = ndimage.maximum_filter(dark, 2 * width + 1)
    grey, white = pixels[tissue & near], pixels[tissue & ~near]
    return float(brightest - common / 2 - 5 * (grey.mean() - white.mean() if grey.size and white.size else 0))
