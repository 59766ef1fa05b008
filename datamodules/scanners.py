"""A scan as another hospital might have made it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import binary_opening
from torch import Tensor

from slicewise.datamodules.augmentation import Augment
from slicewise.datamodules.fields import blurred, mottle
from slicewise.datamodules.incidental import with_findings
from slicewise.imaging.brain import brain_mask
from slicewise.imaging.morphology import filled

# The shares of training scans that get incidental findings, and another scanner's looks.
WITH_FINDINGS, RESCANNED = 0.75, 0.85
# Radians. Slices are cropped to the head, so a larger turn moves a tumour out of them too often.
SLIGHT_TURN = 0.08


@dataclass(frozen=True)
class OtherHospital:
    """An `Augment` that varies the patient's `findings`, the `scanner` or both, and `then` applies another."""

    modalities: Sequence[str]
    findings: bool
    scanner: bool
    then: Augment

    def __call__(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        brain = torch.from_numpy(brain_mask(pixels.numpy()).copy())
        if self.findings and rng.random() < WITH_FINDINGS:
            pixels = with_findings(pixels, brain, self.modalities, rng)
        if self.scanner and rng.random() < RESCANNED:
            pixels = pixels * _scalp(pixels.amax(1), brain, rng)[:, None]
            pixels = torch.stack([_rescanned(each, brain, rng) if each.any() else each for each in pixels.unbind(1)], 1)
        return self.then(pixels, rng)


def _scalp(image: Tensor, brain: Tensor, rng: np.random.Generator) -> Tensor:
    """What to multiply by, so that the skull is stripped, the scalp's fat is suppressed, or neither."""
    if (draw := rng.random()) < 0.25:
        tissue = binary_opening(brain & (image > 0.45 * image[brain].median()), np.ones((1, 5, 5)))
        return blurred(torch.from_numpy(filled(tissue)), 0.7)
    return 1 - (1 - blurred(brain, 1)) * rng.uniform(0.1, 0.75) * (draw < 0.6)


def _rescanned(image: Tensor, brain: Tensor, rng: np.random.Generator) -> Tensor:
    """With another contrast, slice thickness, bias field, brightness, sharpness and noise."""
    level = image[brain].median().clamp(min=0.05)
    # The contrast changes among the tissues. Air and fluid stay dark.
    image = image * (image / level).clamp(min=0.5) ** (math.exp(rng.uniform(-0.55, 0.3)) - 1)
    image = image.lerp(torch.cat([image[1:], image[-1:]]), max(0, rng.uniform(-0.3, 0.3)))
    image = image * (rng.uniform(0, 0.13) * mottle(image, 70, rng, 5) + rng.uniform(-0.1, 0.4)).exp()
    if (draw := rng.random()) < 0.5:
        image = blurred(image, rng.uniform(0.4, 1.7))
    elif draw < 0.8:
        image = image + rng.uniform(0.5, 1.6) * (image - blurred(image, 1.5))
    if rng.random() < 0.4:
        image = image + rng.uniform(0, 0.07) * level * mottle(image, 1.6, rng) * (image > 0.02)
    return image.clamp(0, 1)
