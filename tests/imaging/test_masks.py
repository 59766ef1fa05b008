import numpy as np
import pytest
from PIL import Image

from slicewise.errors import InputError
from slicewise.imaging.masks import read_mask, tumour_regions
from slicewise.imaging.readers import read_scan
from slicewise.imaging.readers.planes import picture_scan
from slicewise.imaging.scan import Scan
from tests.imaging import writers as w

IMAGE = Scan(w.VOXELS, w.AFFINE)
LABELS = np.zeros(w.VOXELS.shape, np.uint8)
LABELS[6:22, 10:30, 2:6], LABELS[8:16, 12:20, 3:5], LABELS[10:14, 14:18, 3] = 2, 4, 1
WHOLE = LABELS > 0


@pytest.mark.parametrize("value", [np.uint8(1), np.uint8(255), np.float32(0.9882), np.uint16(65535), 0.3, 1 / 255])
def test_any_one_foreground_value_is_one(tmp_path, value):
    np.testing.assert_array_equal(read_mask(w.nifti(tmp_path / "m.nii", WHOLE * value), IMAGE).voxels, WHOLE)


@pytest.mark.parametrize(
    "stored", [LABELS, LABELS * 0.9882, LABELS + 1e-4, np.where(WHOLE, LABELS, np.nan), LABELS.astype(np.int32)]
)
def test_labels_survive_rounding_errors_and_a_nan_background(tmp_path, stored):
    mask = read_mask(w.nifti(tmp_path / "m.nii", stored), IMAGE)
    assert mask.voxels.dtype == np.uint8
    np.testing.assert_array_equal(mask.voxels, LABELS)


def test_probabilities_are_cut_at_one_half(tmp_path):
    chance = np.random.default_rng(0).random(LABELS.shape, np.float32)
    np.testing.assert_array_equal(read_mask(w.nifti(tmp_path / "m.nii", chance), IMAGE).voxels, chance >= 0.5)


@pytest.mark.parametrize(
    ("name", "colour", "zoom"), [("m.jpg", (255, 255, 255), 1), ("m.png", (255, 0, 0), 1), ("m.png", (0, 0, 255), 2)]
)
def test_pictures_of_a_mask(tmp_path, name, colour, zoom):
    plane = WHOLE[:, :, 3].T.repeat(zoom, 0).repeat(zoom, 1)
    Image.fromarray(plane[..., None] * np.uint8(colour)).save(tmp_path / name)
    mask = read_mask(tmp_path / name, picture_scan(w.VOXELS.T[3:4]))
    np.testing.assert_array_equal(mask.voxels, WHOLE[:, :, 3:4])


def test_labels_saved_as_grey_levels_stay_apart(tmp_path):
    mask = read_mask(w.nifti(tmp_path / "m.nii", LABELS * np.uint8(60)), IMAGE)
    np.testing.assert_array_equal(*(np.unique(each, return_inverse=True)[1] for each in (mask.voxels, LABELS)))


def test_a_mask_on_another_grid_marks_the_same_places(tmp_path):
    part = w.AFFINE @ w.placed(origin=(5, 8, 1))
    fine = LABELS[5:25, 8:32, 1:].repeat(3, axis=2), part @ w.placed((1, 1, 1 / 3), origin=(0, 0, -1 / 3))
    for path in (w.nifti(tmp_path / "m.nii", *w.reoriented(*fine, "PSL")), w.itk(tmp_path / "m.nrrd", *fine)):
        np.testing.assert_array_equal(read_mask(path, IMAGE).voxels, LABELS)


@pytest.mark.parametrize("shift", [30, 500])
def test_a_mask_beside_its_image_is_an_error(tmp_path, shift):
    with pytest.raises(InputError, match=r"m\.nii does not .*overlap"):
        read_mask(w.nifti(tmp_path / "m.nii", LABELS, w.AFFINE @ w.placed(origin=(shift, 0, 0))), IMAGE)


def test_an_empty_mask_is_a_mask(tmp_path):
    assert not read_mask(w.nifti(tmp_path / "m.nii", LABELS * 0), IMAGE).voxels.any()


@pytest.mark.parametrize(
    ("stored", "cause"),
    [(w.VOXELS, "not a mask"), (w.VOXELS - 500, "not a mask"), ((LABELS + np.roll(LABELS, 1, 0)) / 2, "interpolated")],
)
def test_what_is_no_mask_is_an_error(tmp_path, stored, cause):
    with pytest.raises(InputError, match=cause):
        read_mask(w.nifti(tmp_path / "m.nii", stored), IMAGE)


@pytest.mark.parametrize(
    ("scheme", "necrosis", "oedema", "enhancing"), [("brats2017", 1, 2, 4), ("brats2023", 1, 2, 3), ("msd", 2, 1, 3)]
)
def test_every_scheme_gives_the_same_regions(scheme, necrosis, oedema, enhancing):
    regions = tumour_regions(np.array([0, necrosis, oedema, enhancing]), scheme)
    assert {name: np.flatnonzero(region).tolist() for name, region in regions.items()} == {
        "whole": [1, 2, 3],
        "core": [1, 3],
        "enhancing": [3],
        "necrosis": [1],
        "oedema": [2],
    }


@pytest.mark.parametrize(("labels", "scheme"), [([1, 2, 3], None), ([1, 2, 4], None), ([1, 2, 3], "brats2017")])
def test_the_scheme_never_comes_from_the_values(labels, scheme):
    with pytest.raises(InputError, match=r"--data\.mask_scheme"):
        tumour_regions(np.array(labels), scheme)


def test_one_label_or_the_binary_scheme_is_the_whole_tumour():
    for labels, scheme in ((WHOLE * 2, None), (LABELS, "binary")):
        regions = tumour_regions(labels, scheme)
        assert list(regions) == ["whole"]
        np.testing.assert_array_equal(regions["whole"], WHOLE)


def test_a_real_brats_mask(real_data):
    image, segmentation = (min(real_data.glob(f"brats/HGG/*/*_{name}.nii.gz")) for name in ("t1ce", "seg"))
    scan = read_scan(image)
    regions = tumour_regions(read_mask(segmentation, scan).voxels, "brats2017")
    assert scan.voxels[regions["enhancing"]].mean() > 1.2 * scan.voxels[regions["oedema"]].mean()
