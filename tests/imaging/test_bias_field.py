import numpy as np
import pytest
import SimpleITK as sitk

from slicewise.imaging.bias_field import correct_bias
from slicewise.imaging.readers import read_scan
from slicewise.imaging.scan import Scan
from tests.imaging.tissue_phantom import AIR, TUMOUR, WHITE, coil_field, imaged, tissues


def field_left(corrected, clean, where):
    return np.log(corrected[where] / clean[where]).std()


@pytest.mark.parametrize("seed", range(3))
def test_a_known_field_is_removed(seed):
    labels, field = tissues(seed, tumour_radius=0.3), coil_field(seed)
    scan, brain = imaged(labels, field=field), labels != AIR
    assert field_left(scan.voxels, scan.voxels / field, brain) > 0.08
    assert field_left(correct_bias(scan).voxels, scan.voxels / field, brain) < 0.01


def test_no_more_is_left_than_by_simpleitks_n4():
    labels, field = tissues(3, tumour_radius=0.35), coil_field(3)
    scan, healthy = imaged(labels, field=field, tumour=300), (labels != AIR) & (labels != TUMOUR)
    image, n4 = sitk.GetImageFromArray(scan.voxels), sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(*(sitk.Shrink(each, [2] * 3) for each in (image, sitk.GetImageFromArray(healthy.view(np.uint8)))))
    theirs = scan.voxels / np.exp(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)))
    ours = correct_bias(scan, labels == TUMOUR).voxels
    assert field_left(ours, scan.voxels / field, labels != AIR) < field_left(theirs, scan.voxels / field, labels != AIR)


@pytest.mark.parametrize(("segmented", "tolerance"), [(True, 0.02), (False, 0.1)])
def test_a_large_dark_tumour_is_not_taken_for_the_field(segmented, tolerance):
    labels = tissues(2, tumour_radius=0.35)
    corrected = correct_bias(imaged(labels, field=coil_field(2), tumour=300), labels == TUMOUR if segmented else None)
    contrast = corrected.voxels[labels == TUMOUR].mean() / corrected.voxels[labels == WHITE].mean()
    assert contrast == pytest.approx(300 / 550, rel=tolerance)


def test_the_input_its_background_and_its_scale_are_kept():
    labels = tissues()
    scan = imaged(labels, field=coil_field())
    scan.voxels.flags.writeable = False
    corrected, brain = correct_bias(scan).voxels, labels != AIR
    assert not corrected[~brain].any()
    assert np.log(corrected[brain] / scan.voxels[brain]).mean() == pytest.approx(0, abs=0.01)


def test_the_stored_orientation_does_not_count():
    labels = tissues(tumour_radius=0.3)
    scan = imaged(labels, field=coil_field())
    turned = Scan(scan.voxels.T[::-1], scan.affine[:, [2, 1, 0, 3]] * [-1, 1, 1, 1])
    expected = correct_bias(scan, labels == TUMOUR).voxels
    np.testing.assert_allclose(correct_bias(turned, labels.T[::-1] == TUMOUR).voxels[::-1].T, expected, rtol=1e-4)


def test_a_scan_shifted_below_zero_is_corrected_about_its_background():
    labels, field = tissues(), coil_field()
    scan = imaged(labels, field=field)
    corrected = correct_bias(Scan(scan.voxels - 300, scan.affine)).voxels + 300
    assert field_left(corrected, scan.voxels / field, labels != AIR) < 0.01


def test_a_single_slice_is_corrected():
    labels, field = tissues(), coil_field()
    voxels, field, brain = (each[:, :, 24:25] for each in (imaged(labels, field=field).voxels, field, labels != AIR))
    assert field_left(correct_bias(Scan(voxels, np.eye(4))).voxels, voxels / field, brain) < 0.02


@pytest.mark.parametrize("size", [0, 2, 12])
def test_a_blank_tiny_or_uniform_object_keeps_its_values(size):
    voxels = np.zeros((20, 20, 20), np.int16)
    voxels[4 : 4 + size, 4 : 4 + size, 4 : 4 + size] = 100
    np.testing.assert_allclose(correct_bias(Scan(voxels, np.eye(4))).voxels, voxels, rtol=1e-5)


def test_a_field_laid_over_a_real_scan_is_removed(real_data):
    scan = read_scan(next((real_data / "brats").rglob("Brats18_CBICA_ASA_1_t1ce.nii.gz")))
    x, y, z = np.ix_(*(np.linspace(-1, 1, length, dtype=np.float32) for length in scan.voxels.shape))
    biased, brain = (
        Scan(scan.voxels * np.exp(0.4 * x - 0.4 * y * y + 0.2 * np.sin(2 * z)), scan.affine),
        scan.voxels > 0,
    )
    assert field_left(biased.voxels, scan.voxels, brain) > 0.14
    assert field_left(correct_bias(biased).voxels, correct_bias(scan).voxels, brain) < 0.02
