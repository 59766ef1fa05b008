from pathlib import Path

import numpy as np
import pytest

from slicewise.cohorts.checks import Profile
from slicewise.cohorts.checks.shortcuts import shortcut_findings
from slicewise.cohorts.cohort import Case


def summaries(labels, traits, slices=1):
    """`traits(patient, label)` gives whatever differs from the usual."""
    cases, profiles = [], {}
    for patient, label in enumerate(labels):
        own = {"shape": (64, 64, 20), "spacing": (1, 1, 5), "modalities": ["t1"]} | traits(patient, label)
        profile = Profile("", own.pop("shape"), own.pop("spacing"), (), True, np.zeros(1))
        images = dict.fromkeys(own.pop("modalities"), Path())
        for number in range(slices):
            cases.append(Case(f"{patient}-{number}", str(patient), label, images, columns=own))
            profiles[cases[-1].id] = dict.fromkeys(images, profile)
    return [each.summary for each in shortcut_findings(cases, profiles, {case.id: case.patient for case in cases})]


@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("site", lambda n, label: {"site": label}),
        ("scanner", lambda n, label: {"scanner": label}),
        ("field strength", lambda n, label: {"field strength": "3" if label == "a" else ""}),
        ("which modalities are missing", lambda n, label: {"modalities": ["t1", "t2"][: 1 + (label == "a")]}),
        ("image size", lambda n, label: {"shape": (n + 64 + 99 * (label == "a"), 64, 20)}),
        ("spacing", lambda n, label: {"spacing": (1, 1, 3 + n / 50 + (label == "a"))}),
        ("slice count", lambda n, label: {"shape": (n + 40 * (label == "a") + 9, 64, 64), "spacing": (5, 1, 1)}),
    ],
)
def test_each_trait_is_caught_by_name(name, traits):
    (summary,) = summaries("ab" * 12, traits)
    assert summary.startswith(f"Shortcut: {name} alone tells the classes apart with a balanced accuracy of 100%")


def test_the_figure_is_the_balanced_accuracy():
    # The site is right for 27 of 30 a and 7 of 10 b.
    (summary,) = summaries("a" * 30 + "b" * 10, lambda n, label: {"site": "x" if n < 27 or n >= 37 else "y"})
    assert "80%" in summary


def test_one_class_from_another_source_is_named():
    (summary,) = summaries("abcd" * 10, lambda n, label: {"site": "web" if label == "c" else "ours"})
    assert "tells class c from the rest" in summary


def test_a_trait_that_only_names_the_patient_is_no_shortcut():
    assert summaries("ab" * 10, lambda n, label: {"site": str(n)}, slices=20) == []


def test_unrelated_traits_rarely_raise_an_alarm():
    rng = np.random.default_rng(0)

    def traits(n, label):
        return {"site": str(rng.integers(4)), "shape": (64, rng.integers(60, 70), rng.integers(18, 30))}

    # Three traits at 1% each make about 1 in 40 cohorts.
    assert sum(bool(summaries("ab" * rng.integers(4, 30), traits)) for _ in range(40)) <= 3


@pytest.mark.parametrize(
    "cell",
    [
        lambda n, label: f"{40 + n + 30 * (label == 'a')},5" if n else ">89",
        lambda n, label: "mutant" if label == "a" else "wild type",
        lambda n, label: str(n) if label == "a" else "",
    ],
)
def test_any_column_that_predicts_the_label_is_named(cell):
    (summary,) = summaries(
        "ab" * 12, lambda n, label: {"my column": cell(n, label), "sex": "FFMM"[n % 4], "id": f"x{n}"}
    )
    assert summary.startswith("The column `my column` alone tells the classes apart") and "--data.covariates" in summary
