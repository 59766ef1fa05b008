from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import binom

from benchmarks.interval_coverage import METRICS, Setting, coverage
from slicewise.evaluation.answers import Answers
from slicewise.evaluation.intervals import estimates, paired_differences
from tests.evaluation.examples import predictions

CLASSES = ["normal", "tumour"]


def answers(frame):
    return Answers.from_frame(frame, CLASSES)


@pytest.mark.parametrize(("right", "total"), [(20, 20), (19, 20), (12, 20), (170, 200)])
def test_a_proportion_gets_the_mid_p_interval(right, total):
    base = answers(predictions(patients=total))
    found = estimates(replace(base, predicted=np.where(np.arange(total) < right, base.truth, 1 - base.truth)))

    def beyond(share, level):
        return binom.sf(right, total, share) + binom.pmf(right, total, share) / 2 - level

    low, high = brentq(beyond, 0, 1, 0.025), brentq(beyond, 0, 1, 0.975) if right < total else 1
    assert found["accuracy", None] == pytest.approx({"value": right / total, "low": low, "high": high}, abs=0.02)


@pytest.mark.parametrize("copies", ["repeats", "cases"])
def test_copies_of_a_patient_add_no_certainty(copies):
    once = predictions()
    parts = [once.assign(fold=copy) if copies == "repeats" else once.assign(case=once.case + copy) for copy in "12345"]
    single, copied = estimates(answers(once)), estimates(answers(pd.concat(parts)))
    for key in single:
        assert copied[key] == pytest.approx(single[key], abs=1e-4)


def test_the_order_of_rows_does_not_matter():
    frame = predictions(cases_each=2, repeats=3)
    ordered, shuffled = estimates(answers(frame)), estimates(answers(frame.sample(frac=1, random_state=0)))
    for key in ordered:
        assert shuffled[key] == pytest.approx(ordered[key], abs=1e-5)


def test_pairing_finds_a_small_steady_gain_that_separate_intervals_miss():
    base = answers(predictions(patients=300, skill=1))
    mended = np.flatnonzero(base.truth != base.predicted)[:12]
    better = replace(base, predicted=np.where(np.isin(np.arange(300), mended), base.truth, base.predicted))
    assert estimates(better)["accuracy", None]["low"] < estimates(base)["accuracy", None]["high"]
    gain = paired_differences(better, base)["accuracy", None]
    assert 0 < gain["low"] < gain["value"] == pytest.approx(12 / 300)


def test_agreement_on_a_few_patients_does_not_prove_two_runs_equal():
    same = answers(predictions(patients=20))
    difference = paired_differences(same, same)["accuracy", None]
    assert difference["value"] == 0
    assert difference["low"] < -0.1 and difference["high"] > 0.1


@pytest.mark.parametrize(
    "setting",
    [Setting(20, 0.99), Setting(20, 0.8), Setting(30, 0.9, cases=5, repeats=2), Setting(40, 0.95, rival=0.85)],
    ids=["near perfect", "middling", "clustered and repeated", "paired"],
)
def test_intervals_cover_the_truth(setting):
    found = coverage(setting, cohorts=150)
    # True coverage of 95% falls below 90% of 150 about once in 400 times.
    assert min(found[metric] for metric in METRICS) >= 0.9
    assert found["width"] < 0.45
    if setting.auc == 0.99:
        assert found["plain"] < 0.6
