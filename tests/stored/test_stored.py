"""What users stored with a released format opens in every later release. Never regenerate these files: add new ones."""

import json
from pathlib import Path

import pytest

import slicewise
from tests.commands.driving import call, table
from tests.stored import networks  # noqa: F401

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_gives_the_answer_it_gave_when_written(name):
    given = {"covariates": {"age": 61, "sex": "F"}} if "covariates" in name else {}
    prediction = slicewise.load(HERE / name).predict(
        HERE / "phantom.nii.gz", mask=HERE / "phantom-mask.nii.gz", **given
    )
    assert prediction.probabilities == pytest.approx(EXPECTED[name], abs=1e-3)


def test_a_stored_decoder_opens():
    assert slicewise.load(HERE / "format-3/run").scorer.folds[0].decoder


@pytest.mark.parametrize("version", [1, 3, 4])
def test_a_stored_run_can_be_tested_again_and_compared(version, tmp_path):
    run = HERE / f"format-{version}/run"
    assert call("test", "--ckpt_path", run / "model.ckpt", "--out", tmp_path / "test", "--report", "false") == 0
    again, stored = (table(folder / "predictions.csv") for folder in (tmp_path / "test", run))
    assert list(again.p_tumour) == pytest.approx(list(stored.p_tumour), abs=1e-3)
    assert call("compare", run, tmp_path / "test") == 0
    assert call("report", run, "--out", tmp_path / "report") == 0
