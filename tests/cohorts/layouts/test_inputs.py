import subprocess
import sys

import pytest

from slicewise.cohorts.layouts import open_cohort, open_inputs
from slicewise.cohorts.layouts.modalities import split_name
from slicewise.errors import InputError
from tests.cohorts.making import files_of, lay_out


@pytest.mark.parametrize(
    ("name", "role"),
    [
        *[(name, "t1") for name in ("T1", "p_t1", "sub-1_T1w", "p-t1n", "CE_t1")],
        *[(name, "t1ce") for name in ("p_t1ce", "p_T1_CE", "p T1+C", "p_t1Gd", "T1_post", "p_ce-T1")],
        *[(name, "flair") for name in ("p_T2_FLAIR", "t1_flair", "p-t2f")],
        *[(name, "mask") for name in ("p_flair_mask", "W39_1998.09.19_Segm")],
        *[(name, None) for name in ("patient1", "t10", "t1_0001")],
    ],
)
def test_names_say_what_a_file_is(name, role):
    assert split_name(name)[1] == role


@pytest.mark.parametrize(
    ("modalities", "expected"), [(["image"], "image"), (["t1ce"], "t1ce"), (["t1", "flair"], "flair")]
)
def test_one_file_takes_the_models_name_for_it(tmp_path, modalities, expected):
    cohort = open_inputs(tmp_path / "p_flair.nii.gz", modalities)
    assert files_of(cohort) == {"p_flair": {expected: "p_flair.nii.gz"}}


def test_a_cases_folder_is_matched_by_names_and_never_by_guessing(tmp_path):
    folder = lay_out(tmp_path / "p7", "p7_t1.nii", "p7_t1ce.nii", "p7_ADC.nii", "mask.nii", "notes.txt")
    cohort = open_inputs(folder, ["t1c", "adc"])
    assert files_of(cohort) == {"p7": {"t1": "p7_t1.nii", "t1c": "p7_t1ce.nii", "adc": "p7_ADC.nii"}}
    assert cohort.cases[0].mask == folder / "mask.nii"
    assert "image" not in open_inputs(lay_out(tmp_path / "p8", "t1.nii", "t2.nii"), ["image"]).modalities
    assert open_inputs(lay_out(tmp_path / "p9", "t1.nii"), ["t1ce"]).modalities == ("t1",)


def test_a_flat_folder_is_grouped_by_prefix(tmp_path):
    lay_out(tmp_path, "a_t1.nii", "a_t2.nii", "a_seg.nii", "b_t2.nii", "c.hdr", "c.img", "deep/er/d.nrrd")
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    cohort = open_cohort(tmp_path, labelled=False)
    assert files_of(cohort) == {
        "a": {"t1": "a_t1.nii", "t2": "a_t2.nii"},
        "b_t2": {"t2": "b_t2.nii"},
        "c": {"image": "c.hdr"},
        "d": {"image": "d.nrrd"},
    }
    assert [case.mask for case in cohort.cases] == [tmp_path / "a_seg.nii", None, None, None]


def test_numbered_pictures_are_a_volume_or_cases_as_the_model_needs(tmp_path):
    folder = lay_out(tmp_path / "scan", "1.png", "2.png", "10.png")
    assert files_of(open_inputs(folder, ["flair"])) == {"scan": {"flair": "scan"}}
    assert list(files_of(open_inputs(folder, ["flair"], volumes=False))) == ["1", "2", "10"]


def test_modalities_may_be_dicom_folders_or_pictures(tmp_path):
    lay_out(tmp_path, "p/T1/1.dcm", "p/T1/2.dcm", "p/FLAIR/1.dcm", "q/t1.png", "q/t2.png")
    assert files_of(open_inputs(tmp_path, ["t1", "flair"])) == {
        "p": {"t1": "T1", "flair": "FLAIR"},
        "q": {"t1": "t1.png", "t2": "t2.png"},
    }


def test_a_manifest_needs_no_labels_and_keeps_rows_without_a_file(tmp_path):
    (path := tmp_path / "new.csv").write_text("case,image\nz,gone.nii\ny,\n")
    assert list(files_of(open_inputs(path, ["t1"])).items()) == [("z", {"t1": "gone.nii"}), ("y", {})]


@pytest.mark.parametrize(("name", "cause"), [("", "holds no scans"), ("gone.csv", "no such file")])
def test_nothing_to_predict_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        open_inputs(tmp_path / name, ["t1"])


def test_opening_one_scan_and_the_checks_import_nothing_heavy():
    script = (
        "import sys, slicewise.cohorts.checks; from slicewise.cohorts.layouts import open_inputs;"
        "open_inputs('a.nii.gz', ['t1']);"
        "print(*{'pandas', 'torch', 'SimpleITK', 'h5py', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


@pytest.mark.parametrize(
    ("folder", "cases"),
    [
        *[("hemispheres", 132), ("hemispheres/images", 132), ("figshare", 3064), ("figshare/images", 3064)],
        *[("figshare-mat", 6), ("brats", 28), ("brats/LGG", 11), ("brats/HGG/Brats18_2013_23_1", 1)],
        *[("dicom", 2), ("dicom/series", 1), ("ibsi", 1)],
    ],
)
def test_every_real_folder_opens(real_data, folder, cases):
    assert len({case.id for case in open_cohort(real_data / folder, labelled=False).cases}) == cases
