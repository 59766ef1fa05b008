import subprocess
import sys
from collections import Counter

import nibabel
import numpy as np
import pytest

from slicewise.cohorts.demo import demo_cohort, write_demo_cohort, writing
from slicewise.cohorts.layouts import open_cohort
from slicewise.errors import InputError
from slicewise.imaging.masks import tumour_regions


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def test_tumours_open_as_a_synthetic_cohort_whose_sites_say_nothing(tmp_path):
    cohort = open_cohort(write_demo_cohort(tmp_path, "tumours", patients=30))
    assert cohort.synthetic
    assert len({case.patient for case in cohort.cases}) == 30
    for site in ("north", "south", "west"):
        labels = Counter(case.label for case in cohort.cases if case.columns["site"] == site)
        assert labels == {"normal": 4, "glioma": 2, "meningioma": 2, "metastasis": 2}
    for case in cohort.cases:
        assert voxels(case.mask).any() == (case.label != "normal")
        assert nibabel.aff2axcodes(nibabel.load(case.images["image"]).affine) == ("R", "A", "S")


def test_grades_state_their_mask_scheme_and_only_some_low_grades_enhance(tmp_path):
    cohort = open_cohort(write_demo_cohort(tmp_path, "grades", patients=24))
    assert cohort.modalities == ("t1ce",)
    enhances = {"LGG": set(), "GBM": set()}
    for case in cohort.cases:
        regions = tumour_regions(voxels(case.mask), case.mask_scheme)
        assert regions["oedema"].any() and regions["necrosis"].any()
        enhances[case.label].add(bool(regions["enhancing"].any()))
    assert enhances == {"LGG": {True, False}, "GBM": {True}}


@pytest.mark.parametrize(("variant", "telling"), [("tumours", "image"), ("multimodal", "image_flair")])
def test_the_label_changes_nothing_but_the_tumour_in_one_modality(variant, telling):
    from scipy.ndimage import binary_dilation

    design = writing.DESIGNS[variant]
    healthy, ill = (writing._phantom(design, label, "west", np.random.default_rng(3)) for label in ("normal", "glioma"))
    near = binary_dilation(ill["mask"], np.ones((3, 3, 3)), iterations=2)
    for column in design.sequences:
        changed = healthy[column] != ill[column]
        assert not changed[~near].any()
        assert changed.any() == (column == telling)


def test_the_seed_fixes_the_voxels(tmp_path):
    def first(name, seed):
        return voxels(open_cohort(write_demo_cohort(tmp_path / name, patients=2, seed=seed)).cases[0].images["image"])

    assert np.array_equal(first("a", 1), first("b", 1))
    assert not np.array_equal(first("a", 1), first("c", 2))


def test_the_cached_cohort_is_reused_and_mended():
    manifest = demo_cohort(patients=4, seed=11)
    scan = open_cohort(manifest).cases[0].images["image"]
    written, before = scan.stat().st_mtime_ns, voxels(scan)
    assert demo_cohort(patients=4, seed=11) == manifest
    assert scan.stat().st_mtime_ns == written
    scan.unlink()
    demo_cohort(patients=4, seed=11)
    assert np.array_equal(voxels(scan), before)


def test_two_runs_at_once_finish_what_a_killed_run_began():
    call = "writing.demo_cohort(patients=6, seed=12)"
    start = "import os; from slicewise.cohorts.demo import writing"
    dying = f"{start}; writing.write_table = lambda *_: os._exit(9); {call}"
    assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
    other = subprocess.Popen([sys.executable, "-c", f"{start}; {call}"])
    cohort = open_cohort(demo_cohort(patients=6, seed=12))
    assert other.wait() == 0
    assert [voxels(case.images["image"]).any() for case in cohort.cases] == [True] * 6


@pytest.mark.parametrize(("arguments", "message"), [(("spines",), "Choose one of"), (("grades", 0), "at least one")])
def test_bad_requests_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        demo_cohort(*arguments)
