"""Where the head is, and how bright, judged so that noise and a few wild voxels do not count."""

import numpy as np

SAMPLE_SIZE = 200_000
# Air is darker than this share of the way from the darkest to the brightest tissue.
AIR_LEVEL = 0.1
# A plane is part of the head if it holds at least this share of the fullest plane's tissue.
PLANE_SHARE = 0.03


def sample(voxels: np.ndarray) -> np.ndarray:
    """An evenly spread subset of the voxels, enough for percentiles."""
    long_axes = max(1, sum(length > 32 for length in voxels.shape))
    step = int(np.ceil((voxels.size / SAMPLE_SIZE) ** (1 / long_axes)))
    return voxels[tuple(slice(None, None, step if length > 32 else 1) for length in voxels.shape)].ravel("K")


def intensity_range(voxels: np.ndarray) -> tuple[float, float]:
    """The level of the background, and the 99th percentile of the tissue."""
    values = np.sort(sample(voxels).astype(np.float32))
    low = float(values[len(values) // 200])
    raised = values[np.searchsorted(values, low, side="right") :]
    if not len(raised):
        return float(voxels.min()), float(voxels.max())
    # Air's noise may outnumber the head's voxels, so the percentile is taken again without it.
    rough = raised[int(0.99 * len(raised))]
    tissue = raised[np.searchsorted(raised, low + AIR_LEVEL * (rough - low)) :]
    return low, float(tissue[int(0.99 * len(tissue))])


def tissue_mask(voxels: np.ndarray, levels: tuple[float, float] | None = None) -> np.ndarray:
    """Which voxels are brighter than air. `levels` is `intensity_range(voxels)`, if that is known."""
    low, high = levels or intensity_range(voxels)
    threshold = low + AIR_LEVEL * (high - low)
    # Comparing integers with an integer spares a conversion of the whole volume.
    return voxels > (int(np.floor(threshold)) if voxels.dtype.kind in "iu" else threshold)


def foreground_box(voxels: np.ndarray, levels: tuple[float, float] | None = None) -> tuple[slice, slice, slice]:
    """The box around the head in an (X, Y, Z) array."""
    tissue = tissue_mask(voxels, levels).view(np.uint8)
    # Summing along the slowest axes first keeps NumPy on its vectorised path, whatever the memory order.
    slow, middle, fast = np.argsort([-abs(stride) for stride in tissue.strides], kind="stable")
    tissue = tissue.transpose(slow, middle, fast)
    flattened = tissue.sum(axis=0, dtype=np.uint16)
    counts = {
        slow: np.array([np.count_nonzero(plane) for plane in tissue]),
        middle: flattened.sum(1),
        fast: flattened.sum(0),
    }
    kept = [np.flatnonzero(counts[axis] >= PLANE_SHARE * counts[axis].max()) for axis in range(3)]
    x, y, z = (slice(int(planes[0]), int(planes[-1]) + 1) for planes in kept)
    return x, y, z
