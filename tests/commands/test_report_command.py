import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import slicewise
from slicewise.cohorts.checks.findings import Finding
from slicewise.cohorts.tables import read_table
from slicewise.evaluation.figures import style
from slicewise.evaluation.writing import write_results
from slicewise.outputs import checksum
from tests.commands.driving import call, metrics
from tests.evaluation.examples import predictions, results
from tests.evaluation.test_report import Page

FRAME = predictions(patients=48, folds=2, skill=1)
COLUMNS = {"scanner": ["a", "b", "b"] * 16, "weight": range(50, 98), "name": [f"Name {n}" for n in range(48)]}
PAGES = ("report.html", "report-shareable.html")


@pytest.fixture(autouse=True)
def quick_plots(monkeypatch):
    """Laying out and saving the plots takes most of the time, and other tests look at them."""
    monkeypatch.setattr(style, "as_svg", lambda figure, synthetic: b"<svg/>")
    monkeypatch.setattr(style.Figure, "savefig", lambda figure, path, **options: path.write_bytes(b"%PDF"))


@pytest.fixture
def run(tmp_path):
    folder, cases = tmp_path / "run", results(FRAME).cases.assign(**COLUMNS).astype(str)
    cases.assign(image="scan.nii").to_csv(tmp_path / "manifest.csv", index=False)
    first = results(
        FRAME,
        cases=cases,
        by=["site"],
        exclusions={"scan-x9998": "/private/scan.nii is truncated"},
        findings=[Finding("warning", "twins", "Two scans are the same.", ("scan-x9997",), "/private/twin.nii")],
        notices=["Mind this."],
        methods="It was done so.",
        picture=lambda case, fold: np.full((8, 8, 3), 99, np.uint8),
        importances=pd.Series([0.7, 0.3], ["volume", "sphericity"]),
        details={"threshold": 0.5, "own": [1, 2]},
    )
    write_results(first, folder)
    (folder / "config.yaml").write_text(json.dumps({"data": {"root": str(tmp_path / "manifest.csv")}}))
    files = {name: checksum(folder / name) for name in contents(folder)}
    (folder / "provenance.json").write_text(json.dumps({"command": "crossval", "finished": True, "files": files}))
    return folder


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.*")}


def words(page):
    return Page(page).text.split(), Page(page).links


def test_a_report_made_again_is_the_first_even_if_the_pages_are_gone(run):
    before, pages = contents(run), [words(run / page) for page in PAGES]
    for page in PAGES:
        (run / page).unlink()
    assert call("report", run) == 0
    assert [words(run / page) for page in PAGES] == pages
    assert {name for name, content in contents(run).items() if content != before[name]} <= {*PAGES, "provenance.json"}


def test_new_columns_add_to_the_earlier_ones(run, capsys):
    assert call("report", run, "--by", "Scanner") == 0
    assert "scanner: b" in capsys.readouterr().out
    found = slicewise.report(run, by="weight")
    assert found == metrics(run) and list(found["by_column"]) == ["site", "scanner", "weight"]
    light = FRAME[:12]
    auc = roc_auc_score(light.label == "tumour", light.p_tumour)
    assert found["by_column"]["weight"]["50 to 61"]["auc"]["value"] == pytest.approx(auc)
    assert "scanner: b" in Page(run / "report-shareable.html").text
    assert b"Name 7" not in b"".join(contents(run).values())


def test_a_moved_cohort_costs_only_the_columns_that_were_not_recorded(run, tmp_path, capsys):
    moved = (tmp_path / "manifest.csv").rename(tmp_path / "moved.csv")
    assert call("report", run, "--by", "scanner") == 0
    assert "cohort cannot be read" in capsys.readouterr().out and "scanner" in metrics(run)["by_column"]
    assert call("report", run, "--by", "weight") == 1
    assert "--data" in capsys.readouterr().err
    assert call("report", run, "--by", "weight", "--data", moved) == 0
    pd.read_csv(moved)[1:].to_csv(moved, index=False)
    assert call("report", run, "--data", moved) == 1
    assert "lacks 1 case of the run: scan-x0000" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["report.html", "tables/result.tex"])
def test_an_edited_file_is_never_replaced(run, tmp_path, capsys, name):
    (run / name).write_text("Mine.")
    before = contents(run)
    assert call("report", run, "--by", "scanner") == 1
    assert f"{name} has been changed" in capsys.readouterr().err
    for by in ("scanner", "weight"):
        assert call("report", run, "--by", by, "--out", tmp_path / "paper") == 0
    assert contents(run) == before and (tmp_path / "paper/figures/importances.pdf").is_file()


def test_another_run_is_no_place_for_a_report(run, tmp_path, capsys):
    other = shutil.copytree(run, tmp_path / "other")
    assert call("report", run, "--by", "scanner", "--out", other) == 1
    assert "another run" in capsys.readouterr().err and contents(other) == contents(run)


def test_changed_predictions_are_refused(run, capsys):
    FRAME.assign(predicted=FRAME.label).to_csv(run / "predictions.csv", index=False)
    assert call("report", run) == 1
    assert "no longer gives the figures" in capsys.readouterr().err


def test_an_earlier_releases_report_is_left_alone_and_carried_over(run):
    for name in ("context.json", "provenance.json"):
        (run / name).unlink()
    before = contents(run)
    assert call("report", run, "--by", "scanner") == 0
    assert before.items() <= contents(run).items()
    private, shared = (Page(run / "report" / page) for page in PAGES)
    for text in ("Mind this.", "It was done so.", "Two scans are the same.", "gave 1 warning", "scanner: b"):
        assert text in private.text and text in shared.text
    assert "/private/scan.nii" in private.text and set(Page(run / "report.html").links) <= set(private.links)
    assert "/private" not in shared.text and "scan-x" not in shared.text and "png" not in "".join(shared.links)


@pytest.mark.parametrize("version", [1, 3])
def test_a_stored_run_gets_a_report(version, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / f"stored/format-{version}/run", tmp_path / "run")
    (run / "config.yaml").write_text("data: {root: /moved}")
    before, found = metrics(run), slicewise.report(run)
    assert before.items() <= found.items() and found["calibration"]["tumour"]["intercept"]["value"] is not None
    assert read_table(run / "tables/characteristics.csv")["all"][0] == "130"
    assert "kept no record" in Page(run / "report.html").text


def test_it_needs_no_torch(run):
    script = f"import cli, sys; assert cli.main(['report', {str(run)!r}]) == 0; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
