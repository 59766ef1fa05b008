"""A scan as another hospital might have made it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import binary_opening
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from slicewise.datamodules.augmentation import Augment
from slicewise.datamodules.fields import blurred, mottle
from slicewise.datamodules.incidental import with_findings
from slicewise.imaging.brain import brain_mask
from slicewise.imaging.morphology import filled

# The shares of training scans that get incidental findings, and another scanner's looks.
WITH_FINDINGS, RESCANNED = 0.75, 0.85
# The share of those whose skull is stripped, and how much larger the brain then is in a slice that is cropped to it.
STRIPPED, STRIPPED_ZOOM = 0.25, 1.12


@dataclass(frozen=True)
class OtherHospital:
    """An `Augment` that varies the patient's `findings`, the `scanner` or both, and `then` applies another."""

    modalities: Sequence[str]
    findings: bool
    scanner: bool
    then: Augment | None = None

    def __call__(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        brain = torch.from_numpy(brain_mask(pixels.numpy()).copy())
        if self.findings and rng.random() < WITH_FINDINGS:
            pixels = with_findings(pixels, brain, self.modalities, rng)
        if self.scanner and rng.random() < RESCANNED:
            stripped = rng.random() < STRIPPED
            pixels = pixels * _scalp(pixels.amax(1), brain, stripped, rng)[:, None]
            pixels = torch.stack([_rescanned(each, brain, rng) if each.any() else each for each in pixels.unbind(1)], 1)
            pixels = _moved(pixels, STRIPPED_ZOOM if stripped else 1, rng)
        return self.then(pixels, rng) if self.then else pixels


def _moved(pixels: Tensor, zoom: float, rng: np.random.Generator) -> Tensor:
    """Turned, scaled and shifted a little. Unlike `Augmentation` this blurs nothing and leaves no black corners."""
    turn, scale, ratio = rng.uniform(-0.1, 0.1), zoom * rng.uniform(0.92, 1.1), pixels.shape[2] / pixels.shape[3]
    cos, sin, (x, y) = math.cos(turn) / scale, math.sin(turn) / scale, rng.uniform(-0.05, 0.05, 2)
    planes = pixels.flatten(0, 1)[None]
    grid = affine_grid(torch.tensor([[[cos, sin * ratio, x], [-sin / ratio, cos, y]]]).float(), [*planes.shape], False)
    return grid_sample(planes, grid, "bicubic", "border", False).view(pixels.shape).clamp(0, 1)


def _scalp(image: Tensor, brain: Tensor, stripped: bool, rng: np.random.Generator) -> Tensor:
    """What to multiply by, so that the skull is stripped, the scalp's fat is suppressed, or neither."""
    if stripped:
        tissue = binary_opening(brain & (image > 0.45 * image[brain].median()), np.ones((1, 5, 5)))
        return blurred(torch.from_numpy(filled(tissue)), 0.7)
    return 1 - (1 - blurred(brain, 1)) * rng.uniform(0.1, 0.75) * (rng.random() < 0.5)


def _rescanned(image: Tensor, brain: Tensor, rng: np.random.Generator) -> Tensor:
    """With another contrast, slice thickness, bias field, brightness, sharpness and noise."""
    level = image[brain].median().clamp(min=0.05)
    # The contrast changes among the tissues. Air and fluid stay dark.
    image = image * (image / level).clamp(min=0.5) ** (math.exp(rng.uniform(-0.55, 0.3)) - 1)
    image = image.lerp(torch.cat([image[1:], image[-1:]]), max(0, rng.uniform(-0.35, 0.35)))
    image = image * (rng.uniform(0, 0.13) * mottle(image, 70, rng, 5) + rng.uniform(-0.15, 0.45)).exp()
    if (draw := rng.random()) < 0.55:
        image = blurred(image, rng.uniform(0.4, 1.8))
    elif draw < 0.75:
        image = image + rng.uniform(0.3, 1.2) * (image - blurred(image, 1.5))
    if rng.random() < 0.4:
        image = image + rng.uniform(0, 0.07) * level * mottle(image, 1.6, rng) * (image > 0.02)
    return image.clamp(0, 1)
