"""What a scan looks like, in a few numbers that a tumour hardly moves.

The head is sampled along spokes from its centre to its edge, in a few central slices. Most measures are a median over
spokes or wedges, so whatever fills fewer than half of them does not count.
"""

from dataclasses import dataclass

import numpy as np

from slicewise.imaging.slicing import Slices


@dataclass(frozen=True)
class Measure:
    """One column of a description.

    Args:
        tolerance: Its smallest standard deviation: a difference that means nothing, however alike the training scans.
        low: What a low value says about a scan.
        high: What a high value says.
    """

    tolerance: float
    low: str
    high: str


_CONTRAST = "its tissue contrast differs, as in another sequence"
_OUTLINE = "its outline differs, as in another plane or body part"
MEASURES = {
    "skull": Measure(0.04, "it seems to have no skull", "it seems to have a skull"),
    "scalp": Measure(0.06, "its rim is darker", "its rim is brighter, as with a scalp"),
    "tissue_level": Measure(0.04, _CONTRAST, _CONTRAST),
    "darkest_tissue": Measure(0.03, _CONTRAST, _CONTRAST),
    "dark_tissue": Measure(0.015, _CONTRAST, _CONTRAST),
    "bright_tissue": Measure(0.015, _CONTRAST, _CONTRAST),
    "brightest_tissue": Measure(0.03, _CONTRAST, _CONTRAST),
    "skew": Measure(0.05, _CONTRAST, _CONTRAST),
    "centre": Measure(0.04, _CONTRAST, _CONTRAST),
    "white_matter": Measure(0.02, _CONTRAST, _CONTRAST),
    "cortex": Measure(0.02, _CONTRAST, _CONTRAST),
    "ridges": Measure(0.04, _CONTRAST, _CONTRAST),
    "detail": Measure(0.12, "it has less detail", "it has more fine detail or noise"),
    "grain": Measure(0.08, "it is smoother", "it is grainier"),
    "fill": Measure(0.015, _OUTLINE, "it fills the frame, as a head does not"),
    "raggedness": Measure(0.01, _OUTLINE, _OUTLINE),
    "asymmetry": Measure(0.02, _OUTLINE, _OUTLINE),
    "proportions": Measure(0.06, _OUTLINE, _OUTLINE),
    "slices": Measure(0.25, "it has fewer slices", "it has more slices"),
}

LEVELS = np.linspace(0.35, 0.7, 5)
WEDGES, SPOKES, STEPS = 8, 48, 40
ANGLES = (np.arange(SPOKES) + 0.5) * 2 * np.pi / SPOKES
DIRECTIONS = np.array([np.cos(ANGLES), np.sin(ANGLES)])
RADII = (np.arange(STEPS) + 0.5) / STEPS
# Steps along a spoke: those before BRAIN lie inside the skull, if there is one.
BRAIN = 30


def describe(slices: Slices) -> np.ndarray:
    """(modalities, len(MEASURES)). An absent or blank modality is a row of NaN."""
    count, modalities = slices.pixels.shape[:2]
    chosen = slices.pixels[np.unique((LEVELS * count).astype(int))]
    description = np.full((modalities, len(MEASURES)), np.nan)
    for modality in range(modalities):
        if slices.pixels[:, modality].view(np.uint16).any():
            values = _measure(chosen[:, modality]) | {"slices": np.log(count)}
            description[modality] = [values[name] for name in MEASURES]
    return description


def _measure(images: np.ndarray) -> dict[str, float]:
    stride = -(-max(images.shape[1:]) // 64)
    coarse = images[:, ::stride, ::stride].astype(np.float32)
    head = coarse > 0.15 * np.quantile(coarse, 0.9)
    rows, columns = head.any(2), head.any(1)
    box = np.array([[side.argmax(1), side.shape[1] - 1 - side[:, ::-1].argmax(1)] for side in (rows, columns)]) * stride
    centre, half = box.mean(1), (box[:, 1] - box[:, 0] + stride) / 2

    def along(image: np.ndarray, reach: np.ndarray, step: int) -> np.ndarray:
        points = centre[..., None, None] + (half[..., None] * DIRECTIONS[:, None])[..., None] * reach
        row, column = (np.rint(points[axis] / step).astype(int).clip(0, image.shape[axis + 1] - 1) for axis in (0, 1))
        return image[np.arange(len(image))[:, None, None], row, column]

    # In units of the head's box: 1 on the ellipse within it, and the square root of 2 at its corners.
    reach = np.linspace(0, 1, 64) / np.abs(DIRECTIONS).max(0)[:, None]
    inside = along(head, reach, stride)
    edge = reach[np.arange(SPOKES), 63 - inside[..., ::-1].argmax(2)]
    spokes = along(images, edge[..., None] * RADII, 1).astype(np.float32)
    level = max(float(np.median(spokes[..., 8:BRAIN])), 0.02)
    spokes /= level

    wedges = np.sort(spokes[..., 6:BRAIN].reshape(len(images) * WEDGES, -1))
    quantiles = wedges[:, (np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * wedges.shape[1]).astype(int)]
    darkest, dark, middle, bright, brightest = quantiles.T
    rim = spokes[..., BRAIN:]
    beyond = np.maximum.accumulate(rim[..., ::-1], axis=2)[..., ::-1]
    brain = spokes[..., 6:BRAIN]
    near, far = (np.abs(brain[..., lag:] - brain[..., :-lag]).mean(2) + 0.005 for lag in (2, 6))
    bend = (2 * brain[..., 2:-2] - brain[..., 4:] - brain[..., :-4]).reshape(len(wedges), -1)
    samples = {
        "skull": ((beyond - rim) / (beyond + 0.3)).max(2),
        "scalp": np.log(rim[..., 5:].max(2) + 0.2),
        "tissue_level": np.log(level),
        "darkest_tissue": darkest - middle,
        "dark_tissue": dark - middle,
        "bright_tissue": bright - middle,
        "brightest_tissue": brightest - middle,
        "skew": (brightest + darkest - 2 * middle) / (brightest - darkest + 0.02),
        "centre": spokes[..., :10],
        "white_matter": spokes[..., 14:22],
        "cortex": spokes[..., 26:32],
        "ridges": (bend * np.abs(bend)).mean(1) / ((bend**2).mean(1) + 1e-4),
        "detail": np.log(far),
        "grain": np.log(near / far),
        "fill": (edge**2).mean(1) * np.pi / 4,
        "raggedness": np.abs(edge - np.roll(edge, 1, 1)).mean(1),
        "asymmetry": np.abs(edge - edge[:, ::-1]).mean(1),
        "proportions": np.log(half[0] / half[1]),
    }
    return {name: float(np.median(values)) for name, values in samples.items()}
