"""What is no tumour, though it is bright or odd: white-matter lesions, wide ventricles and wide sulci.

A cohort's normal scans seldom have these, and a screener then learns that bright means tumour. They are painted into
scans of every class, so they say nothing about the label. Were they only in the normal scans, their absence would be
taken for a tumour.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import binary_opening, distance_transform_edt
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d

from slicewise.cohorts.layouts.modalities import split_name
from slicewise.datamodules.fields import blurred, millimetre, mottle

# Of the lesions against white matter, as a share of what it is on FLAIR. Any other modality is painted as FLAIR.
CONTRAST = {"t1": -0.4, "t1ce": -0.4}
# How well each shows where the fluid is. On T1 a tumour is dark too, and on T2 the fluid is not.
GUIDES = {"flair": 2, "t1": 1, "t1ce": 1, "t2": -1}
# Millimetres, where a slice has nothing to measure from.
FAR = 99.0


def describe_findings(modalities: Sequence[str]) -> str:
    """What a user has to know, as a recipe cannot tell what the labels are about, nor an unnamed scan's sequence."""
    unnamed = " and ".join(f"'{name}'" for name in modalities if split_name(name)[1] is None)
    return (
        "Training scans get painted white-matter lesions and wide ventricles, which the model learns to ignore. "
        "If the classes differ in those, pass --data.incidental_findings false."
    ) + f" They are painted in {unnamed} as on FLAIR: for T1ce, name the column image_t1ce." * bool(unnamed)


def with_findings(pixels: Tensor, brain: Tensor, modalities: Sequence[str], rng: np.random.Generator) -> Tensor:
    """A case's (slices, modalities, H, W) with findings inside its (slices, H, W) `brain`."""
    kinds = [split_name(name)[1] for name in modalities]
    levels = [float(image[brain].median()) for image in pixels.unbind(1)]
    guide = max(range(len(kinds)), key=lambda index: (levels[index] > 0, GUIDES.get(kinds[index] or "", 0)))
    # Half the resolution is enough to place things, and four times as quick.
    small = pixels[:, guide, ::2, ::2] / (levels[guide] or 1)
    depth = _depth(brain[:, ::2, ::2])
    fluid = binary_opening((small < 0.68) & (depth > rng.uniform(24, 32)), np.ones((1, 2, 1)))
    widening = rng.uniform(1, 7) * (rng.random() < 0.5)
    beyond = _distance(torch.from_numpy(~fluid)) - widening * (1 + 0.2 * mottle(small, 20, rng))
    ventricles = (-beyond / 0.6).sigmoid() * ((depth - 14) / 2).sigmoid() * (widening > 0)
    lesions = _lesions(beyond, depth, rng)
    lesions, ventricles = interpolate(torch.stack([lesions, ventricles]), pixels.shape[2:], mode="bilinear")
    atrophy = rng.uniform(0.5, 1) * (rng.random() < 0.5) * blurred(brain, 2)
    reach = max(1, round(rng.uniform(0.6, 1.8) * millimetre(pixels)))
    brightness, darkness, painted = rng.uniform(0.3, 1.1), rng.uniform(0.08, 0.35), []
    for image, kind, level in zip(pixels.unbind(1), kinds, levels, strict=True):
        sign = 1 if kind == "t2" else -1
        image = image.lerp(blurred(sign * max_pool2d(sign * image, 2 * reach + 1, 1, reach), 0.5), atrophy)
        tissue = (10 * (image / (level or 1) - 0.7)).sigmoid()
        image = image + lesions * tissue * level * brightness * CONTRAST.get(kind or "", 1)
        painted.append(image + ventricles * (level * (2.2 if kind == "t2" else darkness) - image))
    return torch.stack(painted, 1).clamp(0, 1)


def _lesions(beyond: Tensor, depth: Tensor, rng: np.random.Generator) -> Tensor:
    """From 0 to about 1: caps and bands along the ventricles, scattered spots, and a haze in the deep white matter."""
    # A band also lies on the roof of the ventricles, which is in the slice above them.
    beyond = torch.minimum(beyond, torch.cat([beyond[:1], beyond[:-1]]) + 1.5)
    width = rng.uniform(2, 9) * (0.6 * mottle(depth, 14, rng)).exp() * (1 + 0.25 * mottle(depth, 4, rng))
    bands = ((width - beyond) / rng.uniform(0.6, 2.5)).sigmoid() * (rng.random() < 0.8)
    blotches = mottle(depth, rng.uniform(3.5, 11), rng) + 0.5 * mottle(depth, 25, rng, 2)
    spots = ((blotches + 0.8 * (-beyond.clamp(min=0) / 15).exp() - rng.uniform(1.8, 3)) * rng.uniform(3, 8)).sigmoid()
    haze = ((depth + 3 * blotches - rng.uniform(26, 38)) / 3).sigmoid() * rng.uniform(0.3, 0.7) * (rng.random() < 0.3)
    white_matter = ((depth - rng.uniform(9, 16)) / 3).sigmoid()
    return bands.maximum(spots).maximum(haze) * white_matter * (1 + 0.2 * mottle(depth, 6, rng))


def _depth(brain: Tensor) -> Tensor:
    """Millimetres under the brain's surface. Where the frame cuts through a head, that is no surface."""
    whole = brain.cummax(1).values & brain.flip(1).cummax(1).values.flip(1)
    rim = max(1, round(8 * millimetre(brain)))
    return _distance(whole[..., torch.arange(whole.shape[2]).clamp(rim, whole.shape[2] - 1 - rim)])


def _distance(mask: Tensor) -> Tensor:
    """Millimetres to the nearest pixel of the same slice that is outside the mask."""
    planes = [np.full(each.shape, np.inf) if each.all() else distance_transform_edt(each) for each in mask.numpy()]
    return (torch.tensor(np.array(planes)).float() / millimetre(mask)).clamp(max=FAR)
