"""A slice resampled along spokes from the centre of the head to its edge, so that size and resolution drop out."""

from dataclasses import dataclass

import numpy as np

SPOKES, STEPS = 48, 40
ANGLES = (np.arange(SPOKES) + 0.5) * 2 * np.pi / SPOKES
DIRECTIONS = np.array([np.cos(ANGLES), np.sin(ANGLES)])
# The edge is sought on a grid of at most this many pixels a side.
COARSE = 64
# Air is darker than this share of a slice's 90th percentile.
AIR_LEVEL = 0.15


@dataclass(frozen=True, eq=False)
class Spokes:
    """The head in a few slices.

    Args:
        values: (slices, SPOKES, STEPS), intensities from the centre outwards.
        lengths: (slices, SPOKES), which are 1 for an ellipse that touches the sides of the head's box.
    """

    values: np.ndarray
    lengths: np.ndarray


def sample_spokes(images: np.ndarray) -> Spokes:
    """Sample (slices, rows, columns) images."""
    stride = -(-max(images.shape[1:]) // COARSE)
    coarse = images[:, ::stride, ::stride].astype(np.float32)
    head = coarse > AIR_LEVEL * np.quantile(coarse, 0.9)
    # A speck of noise in the air would pass for the edge. A thin scalp has neighbours along it.
    padded = np.pad(head, ((0, 0), (1, 1), (1, 1))).view(np.uint8)
    across = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    head &= across[:, :-2] + across[:, 1:-1] + across[:, 2:] >= 3
    box = stride * np.array([[side.argmax(1), _last(side)] for side in (head.max(2), head.max(1))])
    centre, half = box.mean(1), (box[:, 1] - box[:, 0] + stride) / 2

    def along(image: np.ndarray, reach: np.ndarray, step: int) -> np.ndarray:
        points = centre[..., None, None] + (half[..., None] * DIRECTIONS[:, None])[..., None] * reach
        row, column = (np.rint(points[axis] / step).astype(int).clip(0, image.shape[axis + 1] - 1) for axis in (0, 1))
        return np.asarray(image[np.arange(len(image))[:, None, None], row, column])

    to_box = np.linspace(0, 1, COARSE) / np.abs(DIRECTIONS).max(0)[:, None]
    lengths = to_box[np.arange(SPOKES), _last(along(head, to_box, stride))]
    values = along(images, lengths[..., None] * (np.arange(STEPS) + 0.5) / STEPS, 1)
    return Spokes(values.astype(np.float32), lengths)


def _last(marked: np.ndarray) -> np.ndarray:
    return np.asarray(marked.shape[-1] - 1 - marked[..., ::-1].argmax(-1))
