"""The pictures that Decuyper et al.'s four methods show a pretrained network, and what each one holds."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

CnnMethod = Literal[1, 2, 3, 4]


class Choice(NamedTuple):
    """Which slices a method takes, and whether it crops each to its tumour."""

    slices: Literal["largest", "tumour", "all"]
    cropped: bool


CHOICES = {1: Choice("largest", True), 2: Choice("tumour", True), 3: Choice("largest", False), 4: Choice("all", False)}


class Content(IntEnum):
    """What a slice shows. With a binary mask, any tumour is `TUMOUR`."""

    TUMOUR = 0
    OEDEMA_ONLY = 1
    NO_TUMOUR = 2


def chosen_slices(tumour: np.ndarray, method: CnnMethod) -> np.ndarray:
    """The indices of the slices that a method takes, given a (slices, rows, columns) mask."""
    if CHOICES[method].slices == "all":
        return np.arange(len(tumour))
    areas = np.count_nonzero(tumour, axis=(1, 2))
    if CHOICES[method].slices == "tumour":
        return np.flatnonzero(areas)
    # All of a box's slices are as large, and its middle is the best guess at the tumour's.
    largest = np.flatnonzero(areas == areas.max())
    return largest[[len(largest) // 2]]


def pictures(voxels: np.ndarray, tumour: np.ndarray, method: CnnMethod, side: int) -> np.ndarray:
    """(chosen slices, side, side) float32: each scaled to [0, 1], perhaps cropped, then resized.

    Args:
        voxels: (slices, rows, columns).
        tumour: Of the same shape. Method 4 reads only its length.
        method: The paper's number.
        side: Of the result.
    """

    def picture(index: int) -> np.ndarray:
        pixels = voxels[index].astype(np.float32)
        pixels -= pixels.min()
        pixels /= pixels.max() or 1
        if CHOICES[method].cropped:
            rows, columns = np.nonzero(tumour[index])
            pixels = pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR))

    return np.stack([picture(index) for index in chosen_slices(tumour, method)])


def contents(regions: Mapping[str, np.ndarray], method: CnnMethod) -> np.ndarray:
    """The `Content` of each chosen slice, given the `tumour_regions` of a (slices, rows, columns) mask."""
    whole, core = (region.any((1, 2)) for region in (regions["whole"], regions.get("core", regions["whole"])))
    found = np.select([core, whole], [Content.TUMOUR, Content.OEDEMA_ONLY], Content.NO_TUMOUR)
    return np.asarray(found[chosen_slices(regions["whole"], method)])
