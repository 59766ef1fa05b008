import pytest

from slicewise.cohorts.layouts import NoLabels, open_cohort
from tests.cohorts.making import files_of, lay_out


def test_numbered_pictures_in_a_class_are_separate_cases(tmp_path):
    litter = ("yes/Thumbs.db", "yes/._1.jpg", "__MACOSX/yes/1.jpg", "masks/1.png", "figure.png")
    lay_out(tmp_path / "unzipped", "yes/10.jpg", "yes/2.JPG", "no/2.jpg", *litter)
    cohort = open_cohort(tmp_path)
    assert [(case.id, case.label) for case in cohort.cases] == [("no_2", "no"), ("yes_2", "yes"), ("yes_10", "yes")]
    assert not cohort.patients_known
    assert "figure.png" in cohort.notes[0]


def test_training_and_testing_folders_are_the_split(tmp_path):
    lay_out(tmp_path, "Training/glioma/a.jpg", "Training/glioma/b.jpg", "Training/none/c.jpg", "Testing/Glioma/d.jpg")
    assert {case.id: (case.label, case.columns["split"]) for case in open_cohort(tmp_path).cases} == {
        "a": ("glioma", "train"),
        "b": ("glioma", "train"),
        "c": ("none", "train"),
        "d": ("glioma", "test"),
    }


def test_a_folder_in_a_class_keeps_its_scans_together(tmp_path):
    lay_out(tmp_path, "a/p1/t1.nii", "a/p1/flair.nii", "a/p1/seg.nii", "a/ann/1.png", "a/ann/2.png")
    cohort = open_cohort(lay_out(tmp_path, "b/p3/before.nii", "b/p3/after.nii"))
    assert files_of(cohort) == {
        "ann": {"image": "ann"},
        "p1": {"flair": "flair.nii", "t1": "t1.nii"},
        "after": {"image": "after.nii"},
        "before": {"image": "before.nii"},
    }
    assert [case.patient for case in cohort.cases] == ["ann", "p1", "p3", "p3"]
    assert cohort.cases[1].mask.name == "seg.nii"


@pytest.mark.parametrize(
    "names",
    [
        ("p1/t1.nii", "p1/t2.nii", "p2/t1.nii"),
        ("images/1.nii", "images/2.nii", "masks/1.nii", "masks/2.nii"),
        ("train/1.nii", "train/2.nii", "test/3.nii"),
    ],
)
def test_other_folders_are_not_classes(tmp_path, names):
    with pytest.raises(NoLabels):
        open_cohort(lay_out(tmp_path, *names))
