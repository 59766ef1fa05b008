"""One small picture of a scan, for a person to judge at a glance."""

import numpy as np

from slicewise.imaging.foreground import foreground_box, intensity_range
from slicewise.imaging.orientation import canonical
from slicewise.imaging.scan import Scan

SIZE = 144
OUTLINE = (255, 190, 0)


def preview(scan: Scan, mask: Scan | None) -> np.ndarray:
    """(SIZE, SIZE, 3) uint8, in radiological view: the axial slice with most of the mask, else the head's middle."""
    from PIL import Image

    scan = canonical(scan)
    low, high = intensity_range(scan.voxels)
    axis = scan.voxels.shape.index(1) if scan.is_2d else 2
    voxels = np.moveaxis(scan.voxels, axis, 2)
    marked = np.moveaxis(canonical(mask).voxels, axis, 2) != 0 if mask else np.zeros((1, 1, 1), bool)
    head = foreground_box(voxels, (low, high))[2]
    index = int(marked.sum(axis=(0, 1)).argmax()) if marked.any() else (head.start + head.stop - 1) // 2
    millimetres = np.delete(scan.spacing, axis) * voxels.shape[:2]
    width, height = np.maximum(1, np.rint(SIZE * millimetres / millimetres.max())).astype(int).tolist()

    def shown(plane: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(np.rint(255 * plane[::-1, ::-1].T).astype(np.uint8))
        canvas = Image.new("L", (SIZE, SIZE))
        canvas.paste(
            picture.resize((width, height), Image.Resampling.BILINEAR), ((SIZE - width) // 2, (SIZE - height) // 2)
        )
        return np.asarray(canvas)

    grey = shown(np.clip((voxels[:, :, index].astype(np.float32) - low) / (high - low), 0, 1))
    picture = np.repeat(grey[:, :, None], 3, axis=2)
    if marked.any():
        inside = shown(marked[:, :, index]) > 127
        around = np.logical_or.reduce([np.roll(inside, step, side) for step in (-1, 1) for side in (0, 1)])
        picture[around & ~inside] = OUTLINE
    return picture
