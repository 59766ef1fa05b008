from itertools import permutations

import numpy as np
import pytest

from slicewise.imaging.foreground import foreground_box, intensity_range

BOX = (slice(20, 75), slice(10, 90), slice(15, 50))


@pytest.fixture
def voxels():
    random = np.random.default_rng(0)
    voxels = random.uniform(0, 20, (90, 100, 60))
    voxels[BOX] = random.uniform(300, 1000, voxels[BOX].shape)
    return voxels


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_the_box_is_the_head_in_any_memory_order(voxels, axes, dtype):
    assert foreground_box(voxels.astype(dtype).transpose(axes)) == tuple(BOX[axis] for axis in axes)


def test_the_range_is_the_background_and_the_tissue_percentile(voxels):
    assert intensity_range(voxels) == pytest.approx((0, np.percentile(voxels[BOX], 99)), abs=3)


def test_bright_voxels_and_blank_end_slices_change_nothing(voxels):
    expected = intensity_range(voxels)
    voxels[tuple(np.random.default_rng(1).integers(0, 30, (3, 20)) * 2)] = 1e9
    voxels = np.pad(voxels, [(0, 0), (0, 0), (0, 31)])
    assert intensity_range(voxels) == pytest.approx(expected, abs=3)
    assert foreground_box(voxels) == BOX
