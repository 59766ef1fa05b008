import numpy as np
import pytest
from sklearn import metrics as peer

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.scoring import point_values, weighted_scores
from tests.evaluation.examples import predictions


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c", "d"]])
@pytest.mark.parametrize("seed", range(3))
def test_every_metric_matches_scikit_learn_under_any_weights(classes, seed):
    frame = predictions(classes, patients=45, cases_each=2, repeats=4, skill=1, seed=seed)
    # Coarse probabilities give many ties.
    columns = [f"p_{name}" for name in classes]
    coarse = frame[columns].round(1) + 0.01
    frame[columns] = coarse.div(coarse.sum(axis=1), axis=0)
    patients = sorted(set(frame.patient))
    weights = np.random.default_rng(seed).exponential(size=(len(patients), 2))
    scores = weighted_scores(Answers.from_frame(frame, classes), weights, lambda share, _: share)

    for draw in range(2):
        weight = frame.patient.map(dict(zip(patients, weights[:, draw], strict=True)))
        options = {"sample_weight": (weight / frame.case.map(frame.case.value_counts())).to_numpy()}
        expected = {
            ("accuracy", None): peer.accuracy_score(frame.label, frame.predicted, **options),
            ("balanced_accuracy", None): peer.balanced_accuracy_score(frame.label, frame.predicted, **options),
            ("brier", None): peer.brier_score_loss(frame.label, frame[columns].to_numpy(), **options),
        }
        for name in classes:
            actual, called = frame.label == name, frame.predicted == name
            expected["auc", name] = peer.roc_auc_score(actual, frame[f"p_{name}"], **options)
            expected["sensitivity", name] = peer.recall_score(actual, called, **options)
            expected["specificity", name] = peer.recall_score(~actual, ~called, **options)
            expected["ppv", name] = peer.precision_score(actual, called, **options)
            expected["npv", name] = peer.precision_score(~actual, ~called, **options)
        expected["auc", None] = np.mean([expected["auc", name] for name in classes])
        assert {key: values[draw] for key, values in scores.items()} == pytest.approx(expected)


def test_figures_that_need_an_absent_class_are_undefined():
    frame = predictions()
    values = point_values(Answers.from_frame(frame[frame.label == "tumour"], ["normal", "tumour"]))
    assert np.isnan([values["auc", None], values["balanced_accuracy", None], values["specificity", "tumour"]]).all()
    assert values["accuracy", None] == values["sensitivity", "tumour"] > 0


def test_means_over_classes_take_in_those_present():
    frame = predictions(["a", "b", "c"]).query("label != 'b'")
    values = point_values(Answers.from_frame(frame, ["a", "b", "c"]))
    recall = peer.recall_score(frame.label, frame.predicted, labels=["a", "c"], average="macro")
    assert values["balanced_accuracy", None] == pytest.approx(recall)
