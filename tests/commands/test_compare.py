import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import slicewise
from cli import main
from slicewise.cohorts.review import FLATTERED
from slicewise.cohorts.tables import read_table
from slicewise.errors import InputError
from slicewise.evaluation.writing import write_results
from tests.evaluation.examples import predictions, results

CLASSES = ["LGG", "=GBM"]


@pytest.fixture
def run(tmp_path):
    def write(name, frame=None, **fields):
        frame = predictions(CLASSES, repeats=4) if frame is None else frame
        write_results(results(frame, **fields), tmp_path / name, report=False)
        return str(tmp_path / name)

    return write


def test_the_table_has_each_runs_mean_and_sd_and_the_difference(run, tmp_path, capsys):
    frames = {name: predictions(CLASSES, patients=60, folds=3, seed=seed) for seed, name in enumerate(["a/x", "b/x"])}
    assert main(["compare", *(run(*item) for item in frames.items()), "--out", str(tmp_path / "table.csv")]) == 0

    def auc(frame):
        return roc_auc_score(frame.label == "=GBM", frame["p_=GBM"])

    table = read_table(tmp_path / "table.csv").set_index("run")
    for name, frame in frames.items():
        folds = [auc(fold) for _, fold in frame.groupby("fold")]
        assert table.auc[name] == f"{np.mean(folds):.3f} ± {np.std(folds, ddof=1):.3f}"
    assert f"{auc(frames['b/x']) - auc(frames['a/x']):+.3f} (" in capsys.readouterr().out


@pytest.mark.parametrize("classes", [CLASSES, ["a", "b", "c"]])
def test_the_page_escapes_names_and_holds_no_id(run, tmp_path, classes):
    runs = run("<i>one", predictions(classes), synthetic=True), run("two", predictions(classes, seed=1)[::-1])
    assert main(["compare", *runs, "--out", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;one" in page and "SYNTHETIC" in page and "Differences" in page
    assert "<i>" not in page and "scan-x" not in page


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (predictions(CLASSES)[1:], "test cases differ. Only one of them tested scan-x0000"),
        (predictions(CLASSES).replace({"person-x0002": "person-x0003"}), "label or patient differs for scan-x0002"),
        (predictions(["a", "b", "c"]), "classes differ"),
    ],
)
def test_different_tests_are_listed_only_on_request_and_never_paired(run, tmp_path, capsys, other, message):
    runs = run("one", predictions(CLASSES)), run("two", other)
    assert main(["compare", *runs, "--out", str(tmp_path / "page.html")]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "page.html").exists()
    assert main(["compare", *runs, "--unpaired", "--out", str(tmp_path / "page.html")]) == 0
    assert "not paired" in capsys.readouterr().out
    assert "Differences" not in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metrics.json", None, "has no metrics.json"),
        ("metrics.json", "{", "damaged"),
        ("predictions.csv", "case,patient\na,b\n", "lacks a column"),
        ("predictions.csv", "case,patient,fold,label,predicted,p_LGG,p_=GBM\na,b,1,LGG,LGG,x,1\n", "has been changed"),
    ],
)
def test_a_damaged_run_is_named(run, tmp_path, capsys, name, content, message):
    runs = run("one"), run("two")
    (tmp_path / "two" / name).unlink()
    if content:
        (tmp_path / "two" / name).write_text(content)
    assert main(["compare", *runs]) == 1
    error = capsys.readouterr().err
    assert message in error and str(tmp_path / "two") in error


def test_a_runs_own_files_are_not_overwritten(run, tmp_path, capsys):
    runs, target = (run("one"), run("two")), tmp_path / "one/predictions.csv"
    before = target.read_bytes()
    assert main(["compare", *runs, "--out", str(target)]) == 1
    assert "will not be replaced" in capsys.readouterr().err and target.read_bytes() == before


@pytest.mark.parametrize("known", [True, False])
def test_patients_are_counted_only_where_they_have_ids(run, known, capsys):
    assert main(["compare", run("one", patients_known=known), run("two", patients_known=known)]) == 0
    assert ("patients" in capsys.readouterr().out) == known


FRAME = predictions(patients=45, folds=3)
OTHER = predictions(patients=45, seed=1, skill=1)


@pytest.fixture
def against(run, tmp_path):
    def compare(table, frame=FRAME, **flags):
        pd.DataFrame(table).to_csv(tmp_path / "table.csv", index=False)
        folder = run("run", frame, labels={"tumour": {"glioma": 30}} if frame is FRAME else {})
        return slicewise.compare(folder, tmp_path / "table.csv", **flags)

    return compare


@pytest.mark.parametrize("classes", [("normal", "tumour"), ("a", "b", "c")])
def test_a_table_of_probabilities_gives_what_a_run_with_them_would(run, against, classes):
    ours, theirs = predictions(classes, repeats=4), predictions(classes, seed=1)
    table = theirs.drop(columns=["patient", "fold", "label", "predicted"])[::-1]
    found = against(table, ours)
    expected = slicewise.compare(run("run", ours), run("other", theirs[theirs.case.isin(ours.case)])).differences[
        "other"
    ]
    for metric in found.metrics:
        assert found.differences["table.csv"][metric] == pytest.approx(expected[metric], abs=1e-5)
    assert f"Passed over: {40 - ours.case.nunique()} rows" in found.notes[0]


def test_readings_are_joined_whatever_the_spelling_and_have_no_auc(against, tmp_path):
    ids = [f"C:\\scans\\SCAN_x{row}.nii.gz" for row in range(45)]
    table = pd.DataFrame({"Case ID": ids, "Dr A": OTHER.predicted.map({"normal": " Normal", "tumour": "GLIOMA"})})
    found = against(pd.concat([table[::-1], table[:3]]), out=tmp_path / "page.html").differences["table.csv"]
    ours, theirs = (recall_score(each.label, each.predicted, pos_label="tumour") for each in (FRAME, OTHER))
    assert found["sensitivity"]["value"] == pytest.approx(theirs - ours) and found["auc"]["value"] is None
    assert found["sensitivity"]["low"] < theirs - ours < found["sensitivity"]["high"]
    assert "scan-x" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_several_readers_ratings_are_cut_at_the_threshold(against):
    ratings = (OTHER.p_tumour * 5).astype(int) + 1
    found = against({"patient": OTHER.patient, "a": ratings, "b": 6 - ratings}, column=["A", "b"], threshold=4)
    actual = OTHER.label == "tumour"
    gap = found.differences["table.csv: a"]
    assert gap["auc"]["value"] == pytest.approx(roc_auc_score(actual, ratings) - roc_auc_score(actual, FRAME.p_tumour))
    assert gap["accuracy"]["value"] == pytest.approx(
        np.mean((ratings >= 4) == actual) - np.mean(FRAME.label == FRAME.predicted)
    )
    assert found.differences["table.csv: b"]["auc"]["value"] < -0.5


def test_cases_with_no_answer_are_left_out_of_both_only_on_request(against):
    table = {"case": OTHER.case[1:], "reading": ["", "unsure", *OTHER.predicted[3:]]}
    with pytest.raises(InputError, match=r"scan-x0000, scan-x0001, scan-x0002\. .*--common"):
        against(table, classes={"exclude": ["unsure"]})
    found = against(table, classes={"exclude": ["unsure"]}, common=True)
    ours, theirs = (np.mean((each.label == each.predicted)[3:]) for each in (FRAME, OTHER))
    assert found.differences["table.csv"]["accuracy"]["value"] == pytest.approx(theirs - ours)
    assert "Left out: 3 cases" in found.notes[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"case": ["scan-x0001"] * 2, "predicted": ["normal", "tumour"]}, "lines 2, 3: case scan-x0001 has different"),
        ({"case": OTHER.case, "predicted": "stroke"}, r"holds stroke \(45\).*--classes"),
        ({"case": OTHER.case, "code": [1, 2, 2] * 15}, r"holds 2 \(30\), 1 \(15\)"),
        ({"case": OTHER.case, "score": OTHER.p_tumour * 100}, "no probability.*--threshold"),
        ({"case": OTHER.case, "p_tumour": "high"}, "line 2: `p_tumour` is not a number"),
        ({"case": OTHER.case, "label": OTHER.label, "site": "a"}, "--column"),
        ({"scan": OTHER.case, "predicted": OTHER.predicted}, "--case_column"),
        ({"case": range(45), "predicted": OTHER.predicted}, "none of the test cases"),
    ],
)
def test_an_unclear_table_is_refused(against, table, message):
    with pytest.raises(InputError, match=message):
        against(table)


def test_a_patient_with_several_cases_is_no_case(against):
    with pytest.raises(InputError, match="could be any of the cases"):
        against({"patient": OTHER.patient, "predicted": OTHER.predicted}, predictions(cases_each=2))


def test_answers_that_yaml_would_change_stay_text(run, tmp_path, capsys):
    table = pd.DataFrame({"case": FRAME.case, "reading": FRAME.label.map({"normal": "no", "tumour": "01"})})
    table.to_csv(tmp_path / "table.csv", index=False)
    flags = ["--classes", "{normal: [no], tumour: 01}", "--out", str(tmp_path / "out.csv")]
    assert main(["compare", run("run", FRAME), str(tmp_path / "table.csv"), *flags]) == 0
    assert read_table(tmp_path / "out.csv").accuracy[1].startswith("100.0% (")


def test_confidence_in_the_called_class_is_not_taken_for_the_positive_ones_probability(against):
    table = {
        "case": OTHER.case,
        "prediction": OTHER.predicted,
        "probability": OTHER[["p_normal", "p_tumour"]].max(axis=1),
    }
    with pytest.raises(InputError, match=r"no score for tumour.*--column prediction"):
        against(table)
    assert against(table, column="prediction").differences["table.csv: prediction"]["auc"]["value"] is None
    assert against(table | {"probability": OTHER.p_tumour}).differences["table.csv"]["auc"]["value"] < 0


def test_a_comparison_says_which_run_had_reviewed_labels(run):
    notes = slicewise.compare(run("first"), run("second", notices=["Mind this.", FLATTERED])).notes
    assert notes == [f"second: {FLATTERED}"]


@pytest.mark.parametrize(("threshold", "column"), [(4, "b"), (0.5, "a")])
def test_one_threshold_is_not_applied_to_ratings_and_probabilities_alike(against, threshold, column):
    table = {"case": OTHER.case, "a": (OTHER.p_tumour * 5).astype(int) + 1, "b": OTHER.p_tumour}
    with pytest.raises(InputError, match=f"`{column}` runs from .* calls every case alike"):
        against(table, column=["a", "b"], threshold=threshold)
