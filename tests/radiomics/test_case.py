from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from slicewise.errors import InputError
from slicewise.radiomics import RadiomicsSettings, case_features, extract
from tests.imaging.tissue_phantom import coil_field, imaged
from tests.radiomics.studies import LABELS, SCAN, TISSUES, write_case

RAW = RadiomicsSettings(bias_correction=False, normalisation="none")


def test_each_region_is_made_of_its_labels(tmp_path):
    features = case_features(write_case(tmp_path), RAW)
    assert len(features) == 1035
    regions = {"whole": [1, 2, 4], "core": [1, 4], "enhancing": [4], "necrosis": [1], "oedema": [2]}
    for region, labels in regions.items():
        expected = SCAN.voxels[np.isin(LABELS, labels)].mean(dtype=float)
        assert features[f"{region}_histogram_mean"] == pytest.approx(expected)


def test_a_tumour_that_does_not_enhance_keeps_every_column(tmp_path):
    features = case_features(write_case(tmp_path, labels=np.where(LABELS == 4, 1, LABELS)), RAW)
    assert [value for name, value in features.items() if name.startswith("enhancing")] == [0] * 207
    assert len(features) == 1035


def test_a_binary_mask_gives_the_whole_tumour_alone(tmp_path):
    labelled = case_features(write_case(tmp_path), RAW)
    binary = case_features(write_case(tmp_path, "b", labels=np.uint8(255) * (LABELS > 0), scheme=None), RAW)
    assert binary == {name: value for name, value in labelled.items() if name.startswith("whole")}


def test_the_stored_orientation_does_not_count(tmp_path):
    affine = np.diag([2.0, 3, 4, 1])
    image, mask = (
        nib.Nifti1Image(each, affine).as_reoriented([[2, -1], [0, 1], [1, -1]]) for each in (SCAN.voxels, LABELS)
    )
    turned = write_case(tmp_path, "b", np.asarray(image.dataobj), np.asarray(mask.dataobj), image.affine)
    assert case_features(turned) == pytest.approx(
        case_features(write_case(tmp_path, affine=affine)), rel=1e-3, abs=1e-4
    )


def test_preprocessing_undoes_the_scanners_gain_and_field(tmp_path):
    dark = {"tumour": 300}
    plain = write_case(tmp_path, "a", imaged(TISSUES, **dark).voxels)
    spoilt = write_case(tmp_path, "b", 3 * imaged(TISSUES, **dark).voxels * coil_field().astype(np.float32))
    first, second = (case_features(case)["whole_histogram_mean"] for case in (plain, spoilt))
    assert first < 0
    assert second == pytest.approx(first, rel=0.1)


def test_resampling_puts_thick_slices_on_the_scale_of_thin_ones(tmp_path):
    ramp = np.indices(LABELS.shape, np.float32)[2]
    thin = write_case(tmp_path, "a", ramp, affine=np.eye(4))
    thick = write_case(tmp_path, "b", ramp[:, :, ::2], LABELS[:, :, ::2], np.diag([1.0, 1, 2, 1]))
    expected, own = case_features(thin, RAW), case_features(thick, RAW)
    resampled = case_features(thick, replace(RAW, voxel_mm=1))
    assert resampled["whole_shape_volume"] == pytest.approx(expected["whole_shape_volume"], rel=0.03)
    contrast = "whole_glcm_contrast_d1_mean"
    assert resampled[contrast] == pytest.approx(expected[contrast], rel=0.2)
    assert own[contrast] > 3 * expected[contrast]


def test_the_cache_follows_content_and_settings(tmp_path, monkeypatch):
    first = case_features(write_case(tmp_path), RAW)
    assert case_features(write_case(tmp_path), replace(RAW, bins=8)) != first
    assert case_features(write_case(tmp_path, labels=np.roll(LABELS, 1, axis=0)), RAW) != first
    assert case_features(write_case(tmp_path, voxels=SCAN.voxels + 1), RAW) != first
    monkeypatch.delattr("slicewise.radiomics.case.read_scan")
    assert list(case_features(write_case(tmp_path, "renamed"), RAW).items()) == list(first.items())


def test_faults_name_their_cause(tmp_path):
    case = write_case(tmp_path)
    with pytest.raises(InputError, match="a has no mask"):
        case_features(replace(case, mask=None))
    with pytest.raises(InputError, match="no flair image, only t1ce"):
        case_features(case, RadiomicsSettings(modality="flair"))
    with pytest.raises(InputError, match=r"a_mask\.nii.*mask_scheme"):
        case_features(replace(case, mask_scheme=None), RAW)
    with pytest.raises(InputError, match="Choose larger voxels"):
        case_features(case, replace(RAW, voxel_mm=0.05))
    with pytest.raises(InputError, match=r"b_mask\.nii marks no voxel"):
        case_features(write_case(tmp_path, "b", labels=0 * LABELS))
    with pytest.raises(InputError, match="normalisation"):
        RadiomicsSettings(normalisation="zscore")


def test_a_real_glioblastoma_enhances_above_white_matter(real_data):
    table = extract(real_data / "brats" / "HGG" / "Brats18_TCIA01_378_1")
    (case,) = table.to_dict("records")
    assert case["necrosis_histogram_median"] < 0 < case["enhancing_histogram_median"]
    assert np.isfinite(table.iloc[:, 4:].to_numpy()).sum() == 1035
