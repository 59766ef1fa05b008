"""From tissues to an image: contrast, texture, bias field, gain and noise."""

import numpy as np

from slicewise.cohorts.demo.anatomy import Layer
from slicewise.cohorts.demo.grid import Grid

SEQUENCES = ("t1", "t1ce", "t2", "flair")
# Each tissue's brightness in those sequences.
BRIGHTNESS = {
    "scalp": (0.75, 0.62, 0.50, 0.50),
    "skull": (0.10, 0.09, 0.08, 0.08),
    "fluid": (0.16, 0.14, 0.95, 0.12),
    "grey": (0.45, 0.38, 0.55, 0.50),
    "white": (0.65, 0.52, 0.38, 0.38),
    "ventricle": (0.14, 0.12, 1.00, 0.10),
    "oedema": (0.45, 0.34, 0.75, 0.85),
    "core": (0.35, 0.27, 0.80, 0.80),
    "enhancing": (0.42, 1.10, 0.65, 1.05),
    "necrosis": (0.25, 0.18, 0.95, 0.65),
}
# How far a tissue's brightness wanders from place to place, as a share of it.
MOTTLING = {"core": 0.06, "oedema": 0.05, "enhancing": 0.08, "necrosis": 0.25}
# Each site's typical gain, and its noise as a share of the brightest tissue.
SITES = {"north": (700, 0.014), "south": (1100, 0.022), "west": (1600, 0.018)}


def acquire(grid: Grid, layers: list[Layer], sequence: str, site: str, rng: np.random.Generator) -> np.ndarray:
    """An int16 image of the layers in one of `SEQUENCES`, as a scanner at one of `SITES` would take it."""
    mottle = grid.field(rng, 1.6 * min(grid.spacing))
    # Drawn for absent tissues too, so that a tumour leaves every later random number as it was.
    variation = dict(zip(BRIGHTNESS, rng.uniform(0.96, 1.04, len(BRIGHTNESS)).tolist(), strict=True))
    image = np.zeros(grid.shape, np.float32)
    for tissue, share in layers:
        brightness = BRIGHTNESS[tissue][SEQUENCES.index(sequence)] * variation[tissue]
        image += share * (brightness * (1 + MOTTLING.get(tissue, 0.02) * mottle) - image)
    image *= np.exp(0.06 * grid.field(rng, 90))
    gain, noise = SITES[site]
    # A magnitude image has Rician noise, which lifts the air above zero.
    real, imaginary = noise * rng.standard_normal((2, *grid.shape), dtype=np.float32)
    return (np.sqrt((image + real) ** 2 + imaginary**2) * gain * rng.uniform(0.75, 1.3)).astype(np.int16)
