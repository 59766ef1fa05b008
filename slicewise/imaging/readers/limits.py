"""Sizes far above any brain MRI. Readers check them from the header, before they allocate."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

from slicewise.errors import InputError

MAX_VOXELS = 300_000_000
MAX_AXIS_LENGTH = 8192
MAX_FILES_IN_FOLDER = 200_000


def volume_shape(path: Path, shape: Sequence[int]) -> tuple[int, int, int]:
    """A header's shape as (X, Y, Z), if it is one slice or one volume of a size that we accept."""
    lengths = [int(length) for length in shape]
    size = " x ".join(map(str, lengths))
    if len(lengths) < 2 or min(lengths) < 1 or sum(length > 1 for length in lengths) < 2:
        raise InputError(f"{path} holds no image: its size is {size or 0}. Export it again.")
    if prod(lengths[3:]) > 1:
        raise InputError(f"{path} is a 4D series ({size}). Save the one volume that you want as a file of its own.")
    if prod(lengths) > MAX_VOXELS or max(lengths) > MAX_AXIS_LENGTH:
        raise InputError(
            f"{path} is too large: {size} voxels, where the limit is {MAX_VOXELS:,} in all and {MAX_AXIS_LENGTH} "
            "along an axis. If that size is right, crop or downsample it."
        )
    x, y, z = [*lengths, 1][:3]
    return x, y, z
