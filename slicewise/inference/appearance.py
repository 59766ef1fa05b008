"""What a scan looks like, in a few numbers that a tumour hardly moves.

Each is a median over the spokes or wedges of a few central slices, so what lies in fewer than half does not count.
Model files store the usual values by name: a measure that changes its meaning must change its name.
"""

import numpy as np

from slicewise.imaging.slicing import Slices
from slicewise.inference.spokes import Spokes, sample_spokes

# By aspect, each measure with its tolerance: a spread that means nothing, however alike the training scans are.
ASPECTS = {
    "slices": {"log_slices": 0.25},
    "rim": {"skull": 0.04, "scalp": 0.06},
    "outline": {"fill": 0.015, "raggedness": 0.01, "asymmetry": 0.02, "proportions": 0.06},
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
    "texture": {"detail": 0.12, "grain": 0.08},
}
MEASURES = tuple(name for measures in ASPECTS.values() for name in measures)

# Where in the stack the slices are taken.
HEIGHTS = np.linspace(0.35, 0.7, 5)
WEDGES = 8
# Steps along a spoke. The inner half is left out, because one tumour there would lie in every wedge.
BRAIN, RIM, SCALP = slice(19, 32), slice(30, None), slice(35, None)
WHITE_MATTER, CORTEX = slice(19, 25), slice(27, 32)


def describe(slices: Slices) -> np.ndarray:
    """(modalities, len(MEASURES)). An absent modality is a row of NaN."""
    count, modalities = slices.pixels.shape[:2]
    chosen = slices.pixels[np.unique((HEIGHTS * count).astype(int))]
    description = np.full((modalities, len(MEASURES)), np.nan)
    for modality in range(modalities):
        if not any(image.any() for image in slices.pixels[:, modality]):
            continue
        spokes = sample_spokes(chosen[:, modality])
        level = max(float(np.median(spokes.values[..., BRAIN])), 0.02)
        values = spokes.values / level
        samples = _rim(values) | _outline(spokes) | _contrast(values) | _texture(values[..., BRAIN])
        samples |= {"log_slices": np.log(count), "tissue_level": np.log(level)}
        description[modality] = [np.median(samples[name]) for name in MEASURES]
    return description


def _rim(values: np.ndarray) -> dict[str, np.ndarray]:
    """Bone is a dark gap with something brighter beyond it."""
    inwards = values[..., RIM][..., ::-1]
    beyond = np.maximum.accumulate(inwards, axis=2)
    return {"skull": ((beyond - inwards) / (beyond + 0.3)).max(2), "scalp": np.log(values[..., SCALP].max(2) + 0.2)}


def _outline(spokes: Spokes) -> dict[str, np.ndarray]:
    lengths = spokes.lengths
    return {
        "fill": (lengths**2).mean(1) * np.pi / 4,
        "raggedness": np.abs(lengths - np.roll(lengths, 1, 1)).mean(1),
        "asymmetry": np.abs(lengths - lengths[:, ::-1]).mean(1),
        "proportions": np.log(spokes.proportions),
    }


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


def _texture(brain: np.ndarray) -> dict[str, np.ndarray]:
    near, far = (np.abs(brain[..., lag:] - brain[..., :-lag]).mean(2) + 0.005 for lag in (2, 6))
    return {"detail": np.log(far), "grain": np.log(near / far)}
