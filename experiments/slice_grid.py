"""The size and number of slices, read off a cohort."""

import re
from collections.abc import Sequence

import numpy as np

from datamodules.settings import DataSettings
from slicewise.cohorts.checks import Profile
from slicewise.imaging.slicing import view_axes
from slicewise.networks.classifier import AUTOENCODER

# Unless `data.pixels` says otherwise, the autoencoder's slices have at most as many pixels as a square of this side.
MOST_PIXELS = {"volumes": 64, "images": 128}
# A pretrained network's patches are coarse, so it gains even from enlarging a scan.
PRETRAINED_PIXELS = {"volumes": 144, "images": 224}
MOST_SLICES = 24


def slice_grid(profiles: Sequence[Profile], settings: DataSettings, encoder: str) -> tuple[tuple[int, int], int]:
    """The size of a slice and the longest sequence. They follow the median head, and no label has a say in them."""
    axes = np.array([view_axes(profile.shape, settings.plane) for profile in profiles])
    voxels = np.take_along_axis(np.array([profile.extent for profile in profiles]), axes, 1)
    millimetres = voxels * np.take_along_axis(np.array([profile.spacing for profile in profiles]), axes, 1)
    deep = [not profile.is_2d for profile in profiles]
    count = int(np.clip(np.median(voxels[deep, 0]), 2, MOST_SLICES)) if any(deep) else 1

    native = float(np.median(np.sqrt(voxels[:, 1] * voxels[:, 2])))
    kind = "volumes" if any(deep) else "images"
    side = settings.pixels or (min(native, MOST_PIXELS[kind]) if encoder == AUTOENCODER else PRETRAINED_PIXELS[kind])
    stretch = float(np.sqrt(np.median(millimetres[:, 1] / millimetres[:, 2])))
    step = _stride(encoder)
    rows, columns = (step * max(2, round(length / step)) for length in (side * stretch, side / stretch))
    return settings.size or (rows, columns), (settings.max_slices or count) if any(deep) else 1


def _stride(encoder: str) -> int:
    """What an encoder needs a slice's sides to be multiples of."""
    if patch := re.match(r"(?:vit|deit|beit|eva).*?patch(\d+)", encoder):
        return int(patch[1])
    return 8 if encoder == AUTOENCODER else 32
