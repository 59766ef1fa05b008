import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from slicewise.errors import InputError
from slicewise.inference.calibration import Calibration, decide, fit_calibration


def binormal(rng, negatives, positives, gap=2.0):
    labels = np.repeat([0, 1], [negatives, positives])
    return two(rng.normal(size=len(labels)) + gap * labels), labels


def two(scores):
    return np.column_stack([np.zeros(len(scores)), scores])


def cut_of(calibration):
    log_odds = np.log(calibration.threshold / (1 - calibration.threshold))
    return (log_odds - np.diff(calibration.bias)[0]) / calibration.scale


def test_recovers_the_true_probabilities_of_two_classes():
    logits, labels = binormal(np.random.default_rng(0), 8000, 2000)
    truth = expit(2 * logits[:, 1] - 2 + np.log(0.25))
    assert np.abs(fit_calibration(logits, labels).probabilities(logits)[:, 1] - truth).max() < 0.03


def test_recovers_the_true_probabilities_of_three_classes():
    rng = np.random.default_rng(0)
    honest = 1.5 * rng.normal(size=(8000, 3)) + [1, 0, -1]
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(1)
    logits = 7 * honest + [30, -5, 0]
    calibration = fit_calibration(logits, labels)
    assert calibration.threshold is None
    assert np.abs(calibration.probabilities(logits) - softmax(honest, axis=1)).max() < 0.05


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 500), (0.01, -8)])
def test_the_units_of_the_scores_do_not_matter(scale, shift):
    logits, labels = binormal(np.random.default_rng(1), 6, 9)
    moved = scale * logits + [0, shift]
    expected = fit_calibration(logits, labels).probabilities(logits)
    np.testing.assert_allclose(fit_calibration(moved, labels).probabilities(moved), expected, atol=1e-4)


@pytest.mark.parametrize("cases", [2, 7, 2000])
def test_perfect_separation_does_not_saturate(cases):
    logits, labels = binormal(np.random.default_rng(2), cases, cases, gap=40)
    calibration = fit_calibration(logits, labels)
    probabilities = calibration.probabilities(logits)
    assert (decide(probabilities, calibration.threshold) == labels).all()
    assert probabilities.astype(np.float32).max() < 1
    assert probabilities[labels == 1, 1].min() > 0.75


def test_backward_scores_keep_their_ranks_and_lose_their_confidence():
    logits, labels = binormal(np.random.default_rng(3), 10, 20, gap=-1)
    probabilities = fit_calibration(logits, labels).probabilities(logits)[:, 1]
    assert roc_auc_score(labels, probabilities) == roc_auc_score(labels, logits[:, 1])
    np.testing.assert_allclose(probabilities, 2 / 3, atol=0.02)


@pytest.mark.parametrize("value", [0.0, 3.7])
def test_constant_scores_give_the_prevalence(value):
    logits, labels = two(np.full(15, value)), np.repeat([0, 1], [5, 10])
    np.testing.assert_allclose(fit_calibration(logits, labels).probabilities(logits)[:, 1], 2 / 3, atol=1e-6)


def test_one_wild_score_does_not_flatten_the_rest():
    logits, labels = binormal(np.random.default_rng(4), 100, 100, gap=3)
    logits[-1, 1] = 200
    calibration = fit_calibration(logits, labels)
    assert cut_of(calibration) == pytest.approx(1.5, abs=0.5)


@pytest.mark.parametrize(("negatives", "positives"), [(6, 9), (24, 6)])
def test_the_default_threshold_beats_the_best_held_out_cut_on_new_patients(negatives, positives):
    rng = np.random.default_rng(5)
    cuts = []
    for _ in range(150):
        logits, labels = binormal(rng, negatives, positives)
        false, true, candidates = roc_curve(labels, logits[:, 1], drop_intermediate=False)
        best = (true - false)[1:-1].argmax() + 1
        cuts.append([cut_of(fit_calibration(logits, labels)), candidates[best : best + 2].mean()])
    ours, youden = ((norm.cdf(cuts) + norm.sf(np.array(cuts) - 2)) / 2).mean(0)
    assert ours > youden
    assert ours > norm.cdf(1) - 0.015


@pytest.mark.parametrize(("positives", "sensitivity"), [(8, 0.95), (8, 0.8), (100, 0.9)])
def test_a_named_sensitivity_holds_on_new_patients(positives, sensitivity):
    rng = np.random.default_rng(6)
    fits = [fit_calibration(*binormal(rng, positives, positives), sensitivity=sensitivity) for _ in range(150)]
    reached = norm.sf(np.array([cut_of(fit) for fit in fits]) - 2).mean()
    assert sensitivity - 0.005 < reached < sensitivity + (1 - sensitivity) * 0.7


def test_fields_are_plain_values_that_define_the_probabilities():
    logits, labels = binormal(np.random.default_rng(7), 6, 9)
    fields = asdict(fit_calibration(logits, labels, sensitivity=0.9))
    assert {type(value) for value in [fields["scale"], fields["threshold"], *fields["bias"]]} == {float}
    restored = Calibration(**json.loads(json.dumps(fields)))
    np.testing.assert_allclose(restored.probabilities(logits), softmax(fields["scale"] * logits + fields["bias"], 1))


def test_decide():
    assert decide([[0.7, 0.3], [0.8, 0.2]], 0.3).tolist() == [1, 0]
    assert decide([[0.2, 0.3, 0.5], [0.5, 0.4, 0.1]], None).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("logits", "labels", "sensitivity", "message"),
    [
        (np.eye(2), [0, 1], 95, "below 1"),
        (np.eye(3), [0, 1, 2], 0.9, "two classes"),
        (np.eye(2), [1, 1], None, "no validation case"),
        (np.full((2, 2), np.nan), [0, 1], None, "diverged"),
    ],
)
def test_bad_input_is_explained(logits, labels, sensitivity, message):
    with pytest.raises(InputError, match=message):
        fit_calibration(logits, labels, sensitivity=sensitivity)


@pytest.mark.parametrize(("shift", "cut"), [(-3, 2), (0.8, 0.8 + norm.ppf(0.95)), (9, 4 + norm.ppf(0.15))])
def test_hard_negatives_raise_the_threshold_but_not_past_a_sensitivity_of_85_percent(shift, cut):
    rng = np.random.default_rng(0)
    labels = np.arange(8000) % 2
    scores, hard = 4 * labels + rng.standard_normal(8000), shift + rng.standard_normal(4000)
    logits, hard = (np.c_[0 * each, each] for each in (scores, hard))
    calibration = fit_calibration(logits, labels, hard_negatives=hard)
    around = calibration.probabilities([[0, cut - 0.1], [0, cut + 0.1]])
    assert decide(around, calibration.threshold).tolist() == [0, 1]
    asked = (fit_calibration(logits, labels, sensitivity=0.99, hard_negatives=each) for each in (hard, None))
    assert next(asked) == next(asked)
