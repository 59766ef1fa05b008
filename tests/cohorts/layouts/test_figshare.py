import h5py
import numpy as np
import pytest
from scipy.io import savemat

from slicewise.cohorts.layouts import open_cohort


def write_slice(path, label, patient):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["cjdata/label"] = [[float(label)]]
        file["cjdata/PID"] = np.array([[ord(letter)] for letter in patient], np.uint16)


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_labels_patients_and_published_folds(tmp_path, version):
    write_slice(tmp_path / "part1/2.mat", 2, "MR0402")
    write_slice(tmp_path / "part2/10.mat", 2, "MR0402B")
    write_slice(tmp_path / "part2/3.mat", 3, "0099")
    (tmp_path / "part2/11.mat").write_bytes(b"cut short")
    folds = np.array([[1.0, 2, 3, 4, 5, 1, 2, 3, 4, 5, 1]])
    if version == "5":
        savemat(tmp_path / "cvind.mat", {"cvind": folds})
    else:
        with h5py.File(tmp_path / "cvind.mat", "w", userblock_size=512) as file:
            file["cvind"] = folds
    cohort = open_cohort(tmp_path)
    assert [(case.id, case.patient, case.label, case.columns.get("published_fold")) for case in cohort.cases] == [
        ("2", "MR0402", "glioma", "2"),
        ("3", "0099", "pituitary", "3"),
        ("10", "MR0402", "glioma", "5"),
        ("11", "11", None, None),
    ]
    assert "11.mat" in cohort.notes[0]


def test_the_published_files_agree_with_the_converted_set(real_data):
    converted = {case.id: (case.patient, case.label) for case in open_cohort(real_data / "figshare").cases}
    published = {case.id: (case.patient, case.label) for case in open_cohort(real_data / "figshare-mat").cases}
    assert published == {name: converted[name] for name in ("1", "6", "59", "209", "709", "718")}
