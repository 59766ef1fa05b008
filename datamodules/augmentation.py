"""Random changes that leave a scan's label true."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from slicewise.errors import InputError

# From a case's (slices, modalities, H, W) float32 to the same.
Augment = Callable[[Tensor, np.random.Generator], Tensor]
ROTATION = 0.2  # radians
SCALING = 0.1
SHIFT = 0.05  # of a side
GAIN = 0.15


class Augmentation:
    """One in-plane transform for all of a case's slices and modalities, and a gain for each modality.

    MONAI draws the transform. Resampling every slice through it in one call is what makes this quick.

    Args:
        size: Of a slice.
        sagittal: Whether left and right run across the slices, and not along their rows.
        rotation: The largest, in radians.
    """

    def __init__(self, size: tuple[int, int], sagittal: bool = False, rotation: float = ROTATION) -> None:
        from monai.transforms import RandAffineGrid, create_grid

        self.size, self.sagittal = size, sagittal
        self.draw = RandAffineGrid(rotation, None, [SHIFT * side for side in size], (SCALING, SCALING), lazy=True)
        self.points = torch.as_tensor(create_grid(size), dtype=torch.float32).permute(1, 2, 0).contiguous()

    def __call__(self, pixels: Tensor, rng: np.random.Generator) -> Tensor:
        self.draw.set_random_state(state=np.random.RandomState(rng.bit_generator))
        self.draw(self.size)
        mirror = rng.random() < 0.5
        # MONAI counts (row, column) in pixels from the centre, and grid_sample counts (x, y) in half sides.
        scale = torch.tensor([[(-2 if mirror and not self.sagittal else 2) / self.size[1]], [2 / self.size[0]]])
        grid = self.points @ (scale * torch.as_tensor(self.draw.affine, dtype=torch.float32)[[1, 0]]).T
        moved = grid_sample(pixels.flatten(0, 1)[None], grid[None], align_corners=False).view(pixels.shape)
        gains = rng.uniform(1 - GAIN, 1 + GAIN, (pixels.shape[1], 1, 1)).astype(np.float32)
        moved = moved.mul_(torch.from_numpy(gains)).clamp_(max=1)
        return moved.flip(0) if mirror and self.sagittal else moved


def transformed(transform: Callable[..., Any], pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Apply a user's MONAI transform, which takes (modalities, H, W, slices), or (modalities, H, W) for a 2D image."""
    if hasattr(transform, "set_random_state"):
        transform.set_random_state(int(rng.integers(2**32)))
    image = pixels.permute(1, 2, 3, 0).squeeze(3)
    changed = torch.as_tensor(transform(image)).as_subclass(Tensor)
    if changed.shape != image.shape:
        raise InputError(f"--data.transform turns the shape {tuple(image.shape)} into another. It must keep it.")
    return changed.reshape(*image.shape[:3], -1).permute(3, 0, 1, 2).float().contiguous()


def hidden_modalities(present: np.ndarray, dropout: float, rng: np.random.Generator) -> np.ndarray:
    """Which of the modalities that a case has are hidden from the model: never all of them."""
    hidden = present & (rng.random(len(present)) < dropout)
    return hidden & (hidden != present).any()
