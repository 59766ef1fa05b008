"""Smooth noise and blurring, for what is painted into (slices, H, W) scans."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import interpolate

# Slices are cropped to the head, so their longer side is about this many millimetres.
HEAD_LENGTH = 200


def millimetre(slices: Tensor) -> float:
    """Roughly, in pixels. Pictures have no spacing to read it from."""
    return max(slices.shape[-2:]) / HEAD_LENGTH


def mottle(like: Tensor, grain: float, rng: np.random.Generator, thickness: int = 1) -> Tensor:
    """Noise of unit spread, whose blotches are `grain` millimetres wide and `thickness` slices thick."""
    cells = [int(side / max(grain * millimetre(like), 1)) + 2 for side in like.shape[1:]]
    coarse = torch.from_numpy(rng.standard_normal((1, 1, len(like) // thickness + 1, *cells), np.float32))
    noise = interpolate(interpolate(coarse, (len(like), *cells), mode="trilinear")[0], like.shape[1:], mode="bicubic")
    return noise[0] / noise.std()


def blurred(slices: Tensor, width: float) -> Tensor:
    """Within each slice, by a Gaussian whose spread is `width` millimetres."""
    return torch.from_numpy(
        gaussian_filter(slices.float().numpy(), width * millimetre(slices), truncate=2.5, axes=(1, 2))
    )
