"""The table of characteristics and the flow diagram."""

from statistics import quantiles

import pandas as pd

from slicewise.evaluation.characteristics import characteristics
from slicewise.evaluation.figures.flow import flow
from slicewise.evaluation.metrics import measure
from slicewise.evaluation.run_tables import run_tables
from slicewise.evaluation.subgroups import subgroups
from slicewise.evaluation.table import Table
from slicewise.evaluation.wording import Cell
from tests.evaluation.examples import predictions, results

FRAME = predictions(patients=30, cases_each=2)
AGES = [20 + (7 * row) % 50 + 0.5 for row in range(60)]
CASES = results(FRAME).cases.assign(
    age=["", "NA", *(str(age).replace(".", ",") for age in AGES[2:])], sex=["F", "f", "M"] * 19 + ["X"] * 3, mrn="7"
)
SPLITS = FRAME[["case", "fold"]].assign(split=["train"] * 40 + ["val"] * 8 + ["test"] * 12)


def cells(table):
    return pd.DataFrame([map(str, row) for row in table.rows], columns=table.header).set_index("Characteristic")


def test_characteristics_by_class_and_part():
    run = results(FRAME, predictions=FRAME[48:], cases=CASES, splits=SPLITS)
    table = cells(run_tables(run, measure(run))["characteristics"])
    assert list(table) == ["All", "normal", "tumour", "Training", "Validation", "Test"]
    assert list(table.loc["Patients"]) == ["30", "10", "20", "20", "4", "6"]
    ages = [age for age, label in list(zip(AGES, FRAME.label, strict=True))[2:] if label == "tumour"]
    low, median, high = quantiles(ages, method="inclusive")
    assert table.tumour["age, median (IQR)"] == f"{median:.1f} ({low:.1f} to {high:.1f})"
    assert table.All["sex: f"] == "38 (63%)" and table.normal["age: (blank)"] == "2 (10%)"
    assert not table.index.str.contains("mrn").any()


def test_the_shareable_table_describes_no_small_group():
    table = cells(characteristics(results(FRAME, cases=CASES), {"Few": FRAME.case[2:10]}, 5))
    assert "sex: X" not in table.index and list(table.loc["age, median (IQR)"] == "n/a") == [False, False, False, True]


def test_the_flow_adds_up_and_holds_no_case_of_its_own():
    reasons = [
        "it has no label",
        "its label 'Mr Smith' is left out",
        "/private/a.nii is truncated",
        "/private/b.nii is empty",
        "the review marked it unusable: Mrs Smith moved",
        "its class has too few patients",
    ]
    exclusions = {f"scan-y{number}": reason for number, reason in enumerate(reasons)}
    run = results(FRAME, predictions=FRAME[48:], splits=SPLITS, exclusions=exclusions)
    boxes = [text.get_text().split("\n") for text in flow(run, measure(run)).axes[0].texts if text.get_text()]
    assert boxes == [
        ["Cohort", "66 cases"],
        [
            "Excluded: 6 cases",
            "No label: 1",
            "A label outside the classes: 1",
            "Scan or mask failed the checks: 2",
            "Unusable or mislabelled on review: 1",
            "A class with too few patients: 1",
        ],
        ["Included", "60 cases of 30 patients", "normal: 20", "tumour: 40"],
        ["Training", "40 cases of 20 patients", "normal: 14", "tumour: 26"],
        ["Validation", "8 cases of 4 patients", "normal: 2", "tumour: 6"],
        ["Test", "12 cases of 6 patients", "normal: 4", "tumour: 8"],
    ]


def test_a_run_that_scores_part_of_its_cohort_says_which():
    run = results(FRAME, predictions=FRAME[48:], splits=SPLITS[48:])
    assert flow(run, measure(run)).axes[0].texts[-2].get_text().startswith("Scored\n12 cases")
    assert cells(run_tables(run, measure(run))["characteristics"]).Scored["Cases"] == "12"


def test_a_dash_is_missing_unless_it_stands_beside_a_plus():
    assert list(subgroups(pd.Series(["a", "-", "n/a", ""]))) == ["a", "(blank)"]
    assert list(subgroups(pd.Series(["+", "-", "n/a", ""]))) == ["+", "-", "(blank)"]


def test_a_saved_figure_with_a_sign_needs_no_guard_and_a_name_keeps_its_own(tmp_path):
    row = ["-x", Cell("-0.1", "(-0.3 to +0.1)"), Cell("+0.2", "(+0.1 to +0.3)"), "-0.5"]
    Table("", list("abcd"), [row]).save(tmp_path / "table.csv")
    line = (tmp_path / "table.csv").read_text("utf-8").splitlines()[1]
    assert line == "'-x,\N{MINUS SIGN}0.1 (\N{MINUS SIGN}0.3 to 0.1),0.2 (0.1 to 0.3),-0.5"
