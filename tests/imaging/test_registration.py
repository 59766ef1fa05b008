from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy.ndimage import gaussian_filter

from slicewise.errors import InputError
from slicewise.imaging.readers import read_scan
from slicewise.imaging.registration import align, rigid_motion
from slicewise.imaging.scan import Scan
from tests.imaging import writers as w

GRID = w.placed((3, 3, 3), origin=(-75, -90, -60))


def phantom(brightness, seed):
    """The same anatomy of three tissues, in any contrast and with noise of its own."""
    shape = (50, 60, 40)
    pattern = gaussian_filter(np.random.default_rng(0).normal(size=shape), 2.5)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    tissue = np.choose(np.digitize(pattern / pattern.std(), [-0.5, 0.5]), brightness) * (x**2 + y**2 + z**2 < 0.75)
    return gaussian_filter(tissue.astype(float), 0.6) + np.random.default_rng(seed).normal(0, 2, shape)


T1, T2 = Scan(phantom([40, 70, 100], 1), GRID), phantom([90, 35, 60], 2)


def worst_error_mm(moved, onto, motion):
    points = apply_affine(onto.affine, np.argwhere(onto.voxels > onto.voxels.mean())[::97])
    return np.linalg.norm(apply_affine(rigid_motion(moved, onto) @ motion, points) - points, axis=1).max()


@pytest.mark.parametrize(
    ("degrees", "shift", "kept"),
    [
        ((0, 0, 0), (0, 0, 0), slice(None)),
        ((6, -4, 8), (5, -7, 4), slice(None)),
        ((-8, 5, 3), (400, 20, -150), slice(None)),
        ((4, 3, -5), (3, 3, -2), slice(0, None, 2)),
        ((2, -2, 3), (-3, 2, 2), slice(22, 36)),
    ],
    ids=["still", "moved", "no overlap", "thick slices", "slab"],
)
def test_a_known_movement_is_found_across_contrasts(degrees, shift, kept):
    motion = w.placed(degrees=degrees, origin=shift)
    grid = GRID @ w.placed((1, 1, kept.step or 1), origin=(0, 0, kept.start or 0))
    assert worst_error_mm(Scan(T2[:, :, kept], motion @ grid), T1, motion) < 0.75


def test_the_result_lies_on_the_grid_and_depends_on_neither_threads_nor_storage():
    moved = T2, w.placed(degrees=(5, 0, -5), origin=(4, 4, 0)) @ GRID
    scans = [Scan(*moved), Scan(*moved), Scan(*w.reoriented(*moved, "PIL"))]
    with ThreadPoolExecutor(3) as pool:
        first, second, permuted = pool.map(lambda scan: align(scan, T1), scans)
    np.testing.assert_array_equal(first.affine, T1.affine)
    np.testing.assert_array_equal(first.voxels, second.voxels)
    assert np.abs(first.voxels - permuted.voxels).mean() < 0.3
    assert np.corrcoef(first.voxels.ravel(), T2.ravel())[0, 1] > 0.995


@pytest.mark.parametrize("scan", [Scan(T2[:, :, 20:21], GRID), Scan(T2, GRID, has_geometry=False)])
def test_slices_and_pictures_are_refused(scan):
    with pytest.raises(InputError, match=r"--data\.align"):
        align(scan, T1)


def test_a_real_flair_returns_to_its_t1ce(real_data):
    t1ce, flair = (read_scan(min(real_data.glob(f"brats/*/*2013_23_1/*_{name}.nii.gz"))) for name in ("t1ce", "flair"))
    motion = w.placed(degrees=(5, -4, 8), origin=(6, -9, 4))
    assert worst_error_mm(Scan(flair.voxels, motion @ flair.affine), t1ce, motion) < 1
