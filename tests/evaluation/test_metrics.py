import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from slicewise.errors import InputError
from slicewise.evaluation.metrics import headline_keys, measure
from slicewise.evaluation.subgroups import subgroups
from slicewise.evaluation.summary import summary_lines
from tests.evaluation.examples import predictions, results


def rows(*lines):
    frame = pd.DataFrame(lines, columns=["case", "patient", "fold", "label", "predicted", "p_yes"])
    frame.insert(5, "p_no", 1 - frame.p_yes)
    return frame


def test_a_case_counts_once_however_often_it_was_tested():
    often = [("a", "p1", fold, "yes", "yes", 0.9) for fold in "123"] + [("a", "p1", "4", "yes", "no", 0.1)]
    by_case = measure(results(rows(*often, ("b", "p2", "1", "no", "no", 0.3))))["by_case"]
    assert (by_case["cases"], by_case["predictions"]) == (2, 5)
    assert by_case["accuracy"]["value"] == (0.75 + 1) / 2
    assert by_case["auc"]["value"] == 0.75, "averaging a's probabilities would give 1"
    assert by_case["confusion"] == [[1, 0], [0.25, 0.75]]


def test_patients_vote_and_those_with_two_labels_are_left_out():
    frame = rows(
        # The threshold is low, so the mean of 0.2 is no guide to the decision.
        *[("a", "p1", 1, "yes", "yes", 0.25), ("b", "p1", 1, "yes", "yes", 0.25), ("c", "p1", 1, "yes", "no", 0.1)],
        *[("d", "p2", 1, "no", "yes", 0.3), ("e", "p2", 1, "no", "no", 0.0)],
        *[("f", "p3", 1, "no", "yes", 0.9), ("g", "p3", 1, "yes", "no", 0.1)],
    )
    by_patient = measure(results(frame))["by_patient"]
    assert (by_patient["patients"], by_patient["left_out"], by_patient["accuracy"]["value"]) == (2, 1, 1)
    assert by_patient["brier"]["value"] == pytest.approx((0.8**2 + 0.15**2) / 2)
    assert measure(results(frame[frame.patient != "p2"]))["by_patient"] is None
    assert measure(results(frame[frame.patient == "p3"]))["by_patient"] is None


def test_folds_and_groups_match_their_own_rows():
    frame = predictions(patients=90, folds=3)
    run = results(frame, by=["Site", "scanner"])
    metrics = measure(run)
    aucs = [roc_auc_score(fold.label, fold.p_tumour) for _, fold in frame.groupby("fold")]
    assert metrics["over_folds"]["auc"] == pytest.approx(
        {"mean": np.mean(aucs), "sd": np.std(aucs, ddof=1), "folds": 3}
    )
    north = frame[run.cases.site == "north"]
    assert metrics["by_column"]["site"]["north"]["auc"]["value"] == pytest.approx(
        roc_auc_score(north.label, north.p_tumour)
    )
    assert "no column 'scanner'" in metrics["notices"][0]


@pytest.mark.parametrize(
    ("classes", "positive"), [(["no", "yes"], "yes"), (["no", "yes"], "no"), (["a", "b", "c"], None)]
)
def test_the_baseline_is_what_a_constant_model_scores(classes, positive):
    frame = predictions(classes)
    shares = frame.label.value_counts(normalize=True)
    constant = frame.assign(predicted=shares.idxmax(), **{f"p_{name}": shares[name] for name in classes})
    scored = measure(results(constant, positive=positive))["by_case"]
    expected = {name: scored[name]["value"] for name in headline_keys(positive)} | {"class": shares.idxmax()}
    assert measure(results(frame, positive=positive))["by_case"]["baseline"] == pytest.approx(expected)


def test_subgroups_are_few_and_hold_every_row_once():
    ages = subgroups(pd.Series([*map(str, range(20, 60)), "", None]))
    assert {name: mask.sum() for name, mask in ages.items()} == {
        **dict.fromkeys(["20 to 29", "30 to 39", "40 to 49", "50 to 59"], 10),
        "(blank)": 2,
    }
    assert list(subgroups(pd.Series(["F", "f ", "F", "M"]))) == ["F", "M"]
    names = subgroups(pd.Series([f"scanner {number}" for number in range(100)]))
    assert len(names) == 30 and (np.sum(list(names.values()), axis=0) == 1).all()


@pytest.mark.parametrize(
    ("column", "value", "message"), [("label", "x", "other than"), ("p_tumour", np.nan, "diverged")]
)
def test_broken_predictions_name_their_case(column, value, message):
    frame = predictions()
    frame.loc[3, column] = value
    with pytest.raises(InputError, match=f"scan-x0003.*{message}"):
        measure(results(frame))


def test_the_summary_gives_interval_and_baseline_and_says_synthetic():
    frame = predictions(patients=21, skill=6)
    real, synthetic = ("\n".join(summary_lines(measure(results(frame, synthetic=flag)))) for flag in (False, True))
    accuracy = next(line for line in real.splitlines() if "Accuracy" in line)
    assert "100.0% (8" in accuracy and accuracy.endswith("66.7%")
    assert "SYNTHETIC" in synthetic and "SYNTHETIC" not in real
