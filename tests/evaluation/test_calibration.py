from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.calibration import calibration_line
from slicewise.evaluation.decision_curve import net_benefit
from tests.evaluation.examples import predictions

CLASSES = ("normal", "tumour")


def answers(classes=CLASSES, **design):
    return Answers.from_frame(predictions(classes, **{"patients": 90, "skill": 1.1} | design), classes)


@pytest.mark.parametrize(
    ("cases_each", "intercept", "slope"),
    [
        # statsmodels 0.15's binomial GLM: the coefficient, and the larger of its plain and its cluster-robust error.
        (1, (0.4815, 0.28487), (0.97542, 0.20849)),
        (3, (0.4815, 0.28487), (0.97542, 0.20849)),
    ],
)
def test_the_line_matches_statsmodels(cases_each, intercept, slope):
    single = answers()
    # A patient's identical cases say no more than one of them, which only the robust error knows.
    found = calibration_line(single if cases_each == 1 else tripled(single), "tumour")
    for estimate, (value, error) in zip(found.values(), (intercept, slope), strict=True):
        reach = 1.98698 * error  # Student's t with 89 degrees of freedom
        assert list(estimate.values()) == pytest.approx([value, value - reach, value + reach], abs=2e-3)


def tripled(single):
    return replace(single.where(np.arange(90).repeat(3)), case=np.arange(270).astype(str))


@pytest.mark.parametrize(("classes", "design"), [(("a", "b", "c"), {}), (CLASSES, {"repeats": 5})])
def test_the_line_matches_scikit_learn_with_more_classes_or_repeats(classes, design):
    tested = answers(classes, **design)
    odds, actual = logit(tested.probabilities[:, 1]), tested.truth == 1
    fitted = LogisticRegression(alpha=0, tol=1e-9).fit(odds[:, None], actual, tested.weight)
    found = calibration_line(tested, classes[1])
    assert found["slope"]["value"] == pytest.approx(fitted.coef_.item(), abs=1e-4)
    # With the intercept added, as many cases are expected as there are.
    assert tested.weight @ expit(odds + found["intercept"]["value"]) == pytest.approx(tested.weight @ actual, abs=1e-3)


def test_what_the_cases_cannot_show_is_undefined():
    separated, mixed = answers(skill=9), answers()
    assert calibration_line(separated, "tumour")["slope"]["value"] is None
    assert calibration_line(replace(mixed, probabilities=np.full((90, 2), 0.5)), "tumour")["slope"]["value"] is None
    assert calibration_line(mixed.where(mixed.truth == 1), "tumour")["intercept"]["value"] is None
    certain = replace(mixed, probabilities=np.eye(2)[mixed.predicted])
    assert np.isfinite([list(each.values()) for each in calibration_line(certain, "tumour").values()]).all()


def test_net_benefit_matches_dcurves():
    found = net_benefit(answers(), "tumour")
    # dcurves 1.1.1, at thresholds of 0.1, 0.5 and 0.8.
    assert found["model"][[9, 49, 79]] == pytest.approx([0.622222, 0.466667, 0.255556], abs=1e-6)
    assert found["all"][[9, 49, 79]] == pytest.approx([0.62963, 0.333333, -0.666667], abs=1e-6)


def test_net_benefit_counts_a_repeated_case_once():
    tested = answers(repeats=5)
    found = net_benefit(tested, "tumour")
    for threshold, benefit in zip(found["threshold"][::20], found["model"][::20], strict=True):
        called = tested.probabilities[:, 1] >= threshold
        _, false, _, true = confusion_matrix(tested.truth, called, sample_weight=tested.weight, normalize="all").ravel()
        assert benefit == pytest.approx(true - false * threshold / (1 - threshold))
