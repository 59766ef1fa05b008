"""From a manifest column to groups that are few enough to read."""

import numpy as np
import pandas as pd

from slicewise.cohorts.covariates import is_missing, number
from slicewise.cohorts.names import natural_order, usual_spellings

BLANK = "(blank)"
OTHERS = "(others)"
MAX_NUMBERS = 12
MAX_GROUPS = 30


def measurements(column: pd.Series) -> pd.Series | None:
    """A column of many numbers, such as age, with NaN for a blank or a `>89`. None for names, or a few codes."""
    found = pd.Series([number(str(cell)) for cell in column], column.index, float)
    return found if found.nunique() > MAX_NUMBERS else None


def subgroups(column: pd.Series) -> dict[str, np.ndarray]:
    """Each group's rows, as a mask.

    Measurements are cut at their quartiles. Of many names, the rarest are pooled.
    """
    text = column.astype("string").fillna("").str.strip()
    # Beside `+`, a dash is a test's result.
    missing = text.map(is_missing).astype(bool) & ((text != "-") | ("+" not in set(text)))
    names = text.map(usual_spellings(text)).mask(missing, BLANK).astype(object)
    if (values := measurements(column)) is not None:
        for _, band in values.groupby(pd.qcut(values, 4, labels=False, duplicates="drop")):
            names[band.index] = f"{band.min():g} to {band.max():g}"
    if names.nunique() > MAX_GROUPS:
        names = names.where(names.isin(names.value_counts().index[: MAX_GROUPS - 1]), OTHERS)
    ordered = sorted(set(names), key=lambda name: (name in (BLANK, OTHERS), natural_order(name)))
    return {name: (names == name).to_numpy() for name in ordered}
