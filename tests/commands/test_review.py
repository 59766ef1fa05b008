import json
import re

import nibabel as nib
import numpy as np
import pytest

from tests.commands.driving import call, edited, metrics, table, train

FROZEN = ["--model.finetune", "false", "--model.head", "rnn"]


def listed(run):
    page = (run / "review.html").read_text("utf-8")
    return json.loads(re.search(r'id="run">(.*?)</script>', page)[1])


@pytest.fixture(scope="module")
def run(phantoms, tmp_path_factory):
    """On reviewed labels and with no masks, and with one fold whose scans are all inverted."""
    folder = tmp_path_factory.mktemp("review")

    def two_sites(frame):
        for row in frame.index[15:]:
            scan = nib.load(frame.image[row])
            voxels, frame.loc[row, "image"] = scan.get_fdata(), str(folder / f"{row}.nii")
            inverted = np.where(voxels > 0.15 * voxels.max(), 1.2 * voxels.max() - voxels, 0)
            nib.Nifti1Image(inverted.astype("f4"), scan.affine).to_filename(frame.image[row])
        return frame.drop(columns="mask").assign(site=["north"] * 15 + ["south"] * 15)

    manifest = edited(phantoms, folder / "manifest.csv", two_sites)
    (folder / "review.csv").write_text("case,mark,note\nphantom-5-001,wrong,\nphantom-5-002,unusable,Mr Doe moved\n")
    flags = ["--folds", "site", "--data.review", folder / "review.csv", "--report", "true", *FROZEN]
    return train(manifest, folder / "run", *flags, command="crossval")


def test_every_tested_case_has_its_slices_evidence_and_outline(run):
    cases, predictions = listed(run)["cases"], table(run / "predictions.csv").set_index("case")
    assert sorted(case["case"] for case in cases) == sorted(predictions.index)
    outlined = []
    for case in cases:
        name, view = json.loads(f"[{(run / case['file']).read_text().removeprefix('loaded(')[:-3]}]")
        assert name == case["case"]
        assert len(view["images"]["image"]) == len(view["evidence"]) == 6
        outlined += [predictions.predicted[name]] * any(view.get("outline", ()))
    assert set(outlined) == {"tumour"}
    assert not (run / "outlines.csv").exists()


def test_a_fold_is_warned_of_what_its_own_training_cases_lack(run):
    warned = [case["groups"] for case in listed(run)["cases"] if "unfamiliar" in case["warnings"]]
    assert warned.count(["south"]) > 15 / 2  # A sure answer excuses a scan that is only a little odd.


def test_a_run_on_reviewed_labels_says_so_and_keeps_the_notes_private(run, phantoms):
    labels, before = (table(path).set_index("case").label for path in (run / "predictions.csv", phantoms))
    assert "phantom-5-002" not in labels
    assert [name for name in labels.index if (labels[name] == "normal") != (before[name] == "normal")] == [
        "phantom-5-001"
    ]
    own, shared = ((run / name).read_text("utf-8") for name in ("report.html", "report-shareable.html"))
    assert all("The labels were reviewed" in page and "flatters" in page for page in (own, shared))
    assert "Mr Doe" in own
    assert "Mr Doe" not in shared + json.dumps(metrics(run))
    assert dict(listed(run)["marks"]).keys() == {"phantom-5-001", "phantom-5-002"}


def test_test_scores_a_later_review_and_writes_no_page_without_a_report(run, tmp_path):
    review, out = tmp_path / "later.csv", tmp_path / "test"
    review.write_text("case,mark\nphantom-5-001,wrong\nphantom-5-002,unusable\nphantom-5-003,unusable\n")
    assert call("test", "--ckpt_path", run, "--data.review", review, "--out", out, "--report", "false") == 0
    before = table(run / "predictions.csv").query("case != 'phantom-5-003'")
    assert list(table(out / "predictions.csv").label) == list(before.label)
    assert metrics(out)["unfamiliar"]["cases"] >= 12
    assert "2 had to be left out" in metrics(out)["notices"][0]
    assert not list(out.glob("review*"))
