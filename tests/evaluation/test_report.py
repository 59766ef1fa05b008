import base64
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from slicewise.cohorts.checks.findings import Finding
from slicewise.cohorts.tables import read_table
from slicewise.evaluation.answers import Answers
from slicewise.evaluation.examples import examples
from slicewise.evaluation.figures.embedding import tsne
from slicewise.evaluation.figures.performance import reliability
from slicewise.evaluation.localisation import Localisation
from slicewise.evaluation.metrics import measure
from slicewise.evaluation.summary import gain, summary_lines
from slicewise.evaluation.wording import NAMES
from slicewise.evaluation.writing import write_results
from tests.evaluation.examples import predictions, results

AWKWARD = ["=1+1", "_$\\bad{$ <b>&", "胶质瘤 50%"]
MARKUP = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.plots = [base64.b64decode(link.split(",")[1]).decode() for link in self.links if "image/svg" in link]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, frame = np.random.default_rng(0), predictions(AWKWARD, patients=24, cases_each=2, folds=2, skill=1)
    curves = {"stage": "LSTM", "fold": "1", "epoch": range(4), "train_loss": [3, 2, 1, np.inf], "val_loss": np.nan}
    full = results(
        frame,
        title=MARKUP,
        synthetic=True,
        by=["site", "patient"],
        exclusions={"scan-x9998": f"/private/scan.nii is truncated {MARKUP}"},
        findings=[Finding("warning", "twins", "Two scans are the same.", ("scan-x9997",), "/private/twin.nii")],
        notices=[MARKUP],
        methods=MARKUP,
        curves=pd.DataFrame(curves),
        reconstructions=(rng.random((3, 8, 8)), rng.random((3, 8, 8))),
        embeddings={"Features": (rng.random((48, 5)), list(frame.label))},
        picture=lambda case, fold: np.full((8, 8, 3), 99, np.uint8),
        has_evidence=True,
        localisation=Localisation([0, 5, 6, 9], "mm"),
        importances=pd.Series([0.7, 0.3], ["volume", MARKUP]),
        details={"epochs": np.arange(2), "synthetic": False, "dice": np.float32("nan")},
    )
    folder = tmp_path_factory.mktemp("run")
    return folder, write_results(full, folder)


def test_metrics_are_strict_json(run):
    folder, metrics = run
    assert json.loads((folder / "metrics.json").read_text(), parse_constant=pytest.fail) == metrics
    assert list(metrics["localisation"].values()) == [4, 0.25, 0.5, 5.5]
    assert metrics["epochs"] == [0, 1] and metrics["synthetic"] is True and metrics["dice"] is None


@pytest.mark.parametrize("name", ["report.html", "report-shareable.html"])
def test_a_page_stands_alone_and_keeps_text_as_text(run, name):
    page = Page(run[0] / name)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "script" not in page.tags
    assert all(text in page.text for text in (MARKUP, *AWKWARD, "SYNTHETIC", "Two scans are the same."))
    assert f"{run[1]['by_case']['auc']['value']:.3f}" in page.text
    drawn = ["".join(ElementTree.fromstring(plot).itertext()) for plot in page.plots]
    assert all("SYNTHETIC" in text for text in drawn)
    assert all(label in drawn[0] for label in AWKWARD)


def test_only_the_private_copy_holds_scans_ids_and_paths(run):
    def private_things(name):
        page = Page(run[0] / name)
        everything = " ".join([(run[0] / name).read_text(encoding="utf-8"), *page.plots])
        return set(re.findall(r"scan-x|person-x|/private|image/png|<image", everything))

    assert private_things("report.html") == {"scan-x", "person-x", "/private", "image/png", "<image"}
    assert private_things("report-shareable.html") == set()
    assert "site: north" in Page(run[0] / "report-shareable.html").text


def test_figures_and_tables_are_saved_for_papers(run):
    folder, _ = run
    plots = {"roc", "calibration", "confusion", "learning_curves", "reconstructions", "tsne", "importances"}
    plots |= {"decision_curve", "flow"}
    assert {path.name for path in (folder / "figures").iterdir()} == {f"{a}.{b}" for a in plots for b in ("svg", "pdf")}
    assert list(read_table(folder / "tables/classes.csv")["class (synthetic)"]) == AWKWARD
    assert "\n'=1+1," in (folder / "tables/classes.csv").read_text(encoding="utf-8")
    assert r"\_\$\textbackslash{}bad\{\$ \textless{}b\textgreater{}\& &" in (folder / "tables/classes.tex").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(("tested", "expected"), [(0, "No case was tested"), (1, "lack a class")])
def test_a_run_with_hardly_any_test_cases_has_a_report(tmp_path, tested, expected):
    frame = predictions()
    write_results(results(frame, predictions=frame.head(tested)), tmp_path)
    assert expected in Page(tmp_path / "report.html").text


def test_without_a_report_nothing_heavy_is_imported(tmp_path):
    script = f"""
import pathlib, sys
from slicewise.evaluation import summary, writing
from tests.evaluation.examples import predictions, results
summary.summary_lines(writing.write_results(results(predictions()), pathlib.Path({str(tmp_path)!r}), report=False))
assert not {{"matplotlib", "sklearn", "torch", "jinja2"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
    assert {path.name for path in tmp_path.iterdir()} == {"predictions.csv", "metrics.json", "context.json"}


def test_the_worst_mistakes_come_first():
    frame = predictions(patients=90, skill=0.8)
    own = np.where(frame.label == "tumour", frame.p_tumour, frame.p_normal)
    found = examples(results(frame), Answers.from_frame(frame, ["normal", "tumour"]))
    assert [example.case for example in found["Worst mistakes"]] == list(frame.case[np.argsort(own)[:8]])


def test_reliability_matches_scikit_learn():
    from sklearn.calibration import calibration_curve

    frame = predictions(patients=300)
    observed, predicted = calibration_curve(frame.label == "tumour", frame.p_tumour, n_bins=10, strategy="quantile")
    assert np.allclose(reliability(Answers.from_frame(frame, ["normal", "tumour"]), 1), [predicted, observed])


@pytest.mark.parametrize("features", [np.ones((9, 4)), np.full((9, 4), np.nan), np.eye(3)])
def test_features_that_cannot_be_mapped_get_no_plot(features):
    assert tsne({"Features": (features, ["a"] * len(features))}, ["a"]) is None


def test_added_value_and_each_folds_threshold_reach_the_console():
    values = {"covariates": 0.6, "images": 0.7, "both": 0.8, "gain": 0.2}
    added = {
        model: {name: {"value": value, "low": value - 0.3, "high": value + 0.1} for name in NAMES}
        for model, value in values.items()
    }
    details = {"added_value": added, "covariates": ["age"], "threshold": 0.4, "thresholds": {"1": 0.5, "2": 0.3}}
    text = " ".join(" ".join(summary_lines(measure(results(predictions(folds=2), details=details)))).split())
    assert "Covariates (age) 0.600 (0.300 to 0.700) 60.0%" in text and "(0.300 to 0.500), which" in text
    assert "less covariates +0.200 (-0.100 to +0.300) +20.0 (-10.0 to +30.0)" in text
    assert "images with age. These cases do not show that the images add anything" in text
    added["gain"]["auc"]["low"] = 0.01
    assert "may be at chance" in gain(details)
    added["both"]["auc"]["low"] = 0.51
    assert "The images add to" in gain(details)
