import numpy as np
import pytest
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff

from slicewise.evaluation.localisation import distance_to
from slicewise.imaging.preprocessing import Preprocessing, to_slices
from slicewise.imaging.readers import read_scan
from slicewise.imaging.scan import Scan
from slicewise.inference.evidence import Evidence


def ball_with_spot(rng):
    """A ball of 40 mm radius with a bright spot, on a random grid in a random orientation."""
    spacing, spot = rng.uniform(1.5, 3.5, 3), rng.uniform(-15, 15, 3)
    shape = (rng.uniform(90, 130, 3) / spacing).astype(int)
    affine = np.diag([*spacing, 1])
    affine[:3, 3] = -spacing * shape / 2
    world = apply_affine(affine, np.moveaxis(np.indices(shape), 0, 3))
    voxels = 100.0 * (np.linalg.norm(world, axis=3) < 40) + 150 * (np.linalg.norm(world - spot, axis=3) < 7)
    orientation = np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    return Scan(apply_orientation(voxels, orientation), affine @ inv_ornt_aff(orientation, shape)), spot


@pytest.mark.parametrize("seed", range(9))
def test_slices_keep_proportions_and_their_place_in_the_world(seed):
    scan, spot = ball_with_spot(np.random.default_rng(seed))
    plane = ("axial", "coronal", "sagittal")[seed % 3]
    slices = to_slices({"image": scan}, Preprocessing(("image",), (48, 64), 16, plane))
    pixels = slices.pixels[:, 0].astype(np.float32)
    assert pixels.shape == (16, 48, 64)
    rows, columns = (np.count_nonzero((pixels[8] > 0.17).any(axis)) for axis in (1, 0))
    assert abs(rows - columns) <= 3
    assert rows >= 45
    assert np.linalg.norm(apply_affine(slices.affine, np.argwhere(pixels > 0.6).mean(0)) - spot) < 2

    cells = (pixels - 0.45).clip(0).reshape(16, 12, 4, 16, 4).mean((2, 4))
    evidence = Evidence(cells, slices, scan)
    heat = evidence.on_scan().voxels
    centre = np.average(np.argwhere(heat >= 0), axis=0, weights=heat.ravel())
    assert np.linalg.norm(apply_affine(scan.affine, centre) - spot) < 2
    assert distance_to(Scan(scan.voxels > 200, scan.affine), evidence.peak) < 1


def test_an_axial_slice_is_shown_as_a_radiologist_views_it():
    voxels = np.pad(np.ones((20, 20, 4)), 2)
    voxels[17:22, 17:22, 2:6] = 2  # The patient's right and front.
    pixels = to_slices({"image": Scan(voxels, np.eye(4))}, Preprocessing(("image",), (20, 20), 4)).pixels
    assert pixels[2, 0, 2, 2] == pixels.max() > pixels[2, 0, 2, 17]


def test_a_lesion_in_one_thin_slice_survives_the_averaging_into_slabs():
    for index in range(1, 39, 3):
        voxels = np.pad(np.ones((16, 16, 40)), 4)
        voxels[10:14, 10:14, 4 + index] = 2.5
        pixels = to_slices({"image": Scan(voxels, np.eye(4))}, Preprocessing(("image",), (16, 16), 7)).pixels
        assert pixels.max() > 1.1 * np.median(pixels)


def test_distance_is_to_the_edge_of_the_nearest_marked_voxel():
    voxels = np.zeros((9, 9, 9), bool)
    assert distance_to(Scan(voxels, np.eye(4)), np.zeros(3)) is None
    voxels[4, 4, 4] = True
    assert distance_to(Scan(voxels, np.diag([1, 2, 6, 1])), np.array([7.5, 8, 31])) == pytest.approx(5)


def test_dicom_and_its_conversion_give_the_same_slices(real_data):
    folder, settings = real_data / "dicom", Preprocessing(("image",), (64, 64), 12)
    series = next(path for path in folder.iterdir() if path.is_dir())
    first, second = (to_slices({"image": read_scan(path)}, settings) for path in (series, next(folder.rglob("*.nii*"))))
    assert np.abs(first.pixels - second.pixels).max() < 2e-3
    assert np.allclose(first.affine, second.affine, atol=0.01)
