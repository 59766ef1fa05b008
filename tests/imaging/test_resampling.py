import numpy as np
import pytest
from nibabel.affines import apply_affine

from slicewise.errors import InputError
from slicewise.imaging.readers.planes import picture_scan
from slicewise.imaging.resampling import resample
from slicewise.imaging.scan import Scan
from tests.imaging import writers as w


def ramp(shape, affine):
    """A linear function of world space, which linear interpolation reproduces exactly."""
    return Scan(apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)) @ [1, -2, 3], affine)


@pytest.mark.parametrize("seed", range(8))
def test_values_follow_world_space_between_any_two_grids(seed):
    random = np.random.default_rng(seed)
    source = w.placed(random.uniform(2, 4, 3) * random.choice([-1, 1], 3), random.uniform(-180, 180, 3))
    source[0, 1] += 0.2
    source = source @ w.placed(origin=(-15, -15, -15))
    target = ramp((7, 6, 5), w.placed(random.uniform(0.5, 2, 3), random.uniform(-180, 180, 3)))
    np.testing.assert_allclose(resample(ramp((30, 31, 32), source), target).voxels, target.voxels, atol=1e-3)


@pytest.mark.parametrize("codes", ["RAS", "LPI", "SAL", "PIR"])
def test_flips_and_permutations_copy_nothing(codes):
    scan = Scan(*w.reoriented(w.VOXELS, w.AFFINE, codes))
    result = resample(scan, Scan(w.VOXELS, w.AFFINE))
    np.testing.assert_array_equal(result.voxels, w.VOXELS)
    assert np.shares_memory(result.voxels, scan.voxels)


def test_the_outside_is_the_background():
    shifted = Scan(w.VOXELS - 1000, w.AFFINE @ w.placed(origin=(10, 0, 0)))
    result = resample(shifted, Scan(w.VOXELS, w.AFFINE)).voxels
    np.testing.assert_allclose(result[10:], shifted.voxels[:-10], atol=1e-3)
    assert (result[:10] == -1000).all()


def test_scans_that_do_not_overlap_are_an_error():
    with pytest.raises(InputError, match="do not overlap"):
        resample(Scan(w.VOXELS, w.AFFINE @ w.placed(origin=(0, 0, 7.1))), Scan(w.VOXELS, w.AFFINE))


def test_without_geometry_nothing_is_guessed():
    pictures = picture_scan(w.VOXELS.T)
    with pytest.raises(InputError, match="left and right are unknown"):
        resample(pictures, Scan(w.VOXELS, np.eye(4)))
    with pytest.raises(InputError, match="no geometry to match them by"):
        resample(pictures, picture_scan(w.VOXELS.T[:, :20]))
