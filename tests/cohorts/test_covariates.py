import numpy as np
import pytest

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.covariates import describe_covariates, numbers
from slicewise.cohorts.labels import assign_classes
from slicewise.errors import InputError


def described(*cells):
    cases = (Case(f"c{n}", f"p{n}", "ab"[n % 2], {}, columns={"x": cell}) for n, cell in enumerate(cells))
    return describe_covariates(assign_classes(Cohort(tuple(cases)), positive="b"), ["x"], None).splitlines()[1].strip()


def test_numbers_as_people_write_them():
    found = numbers(["54", "54,5", "54.5", "\N{MINUS SIGN}1", "1E-3", ",5", "", "n.a.", "#N/A", "Unknown", "."])
    np.testing.assert_array_equal(found, [54, 54.5, 54.5, -1, 0.001, 0.5, *[np.nan] * 5])
    assert numbers(["1", "F"]) is None and numbers(["", "NA"]) is None and numbers(["1", "inf"]) is None


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (["1,234", "7,5", "NA"], "x: numbers from 1.234 to 7.5, and 1 missing"),
        (["1.234", "7"], "x: numbers from 1.234 to 7"),
        (["F", "M", "f", "F", "?"], "x: F (3), M (1), and 1 missing"),
    ],
)
def test_a_run_says_how_it_read_a_column(cells, text):
    assert described(*cells) == text


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "987"], "of c0 is 1,234, where the separator may mark decimals or thousands"),
        (["1.234", "987,5"], "of c0 is 1.234"),
        (["54", "61", ">89"], "holds numbers, but c2 has '>89'"),
        (["Ann", "Bo", "Cy", "Di"], "4 different texts"),
        (["+", "++", "-"], "negative or missing"),
        (["", "NA"], "missing in every case"),
    ],
)
def test_a_doubtful_column_is_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        described(*cells)
