"""From a manifest column to groups that are few enough to read."""

import numpy as np
import pandas as pd

from slicewise.cohorts.names import natural_order, usual_spellings

BLANK = "(blank)"
OTHERS = "(others)"
MAX_NUMBERS = 12
MAX_GROUPS = 30


def subgroups(column: pd.Series) -> dict[str, np.ndarray]:
    """Each group's rows, as a mask.

    A column of many numbers, such as age, is cut at its quartiles. Of many names, the rarest are pooled.
    """
    text = column.astype("string").fillna("").str.strip()
    names = text.map(usual_spellings(text)).replace("", BLANK).astype(object)
    numbers = pd.to_numeric(names, errors="coerce").replace([np.inf, -np.inf], np.nan).dropna()
    if numbers.nunique() > MAX_NUMBERS:
        for _, band in numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop")):
            names[band.index] = f"{band.min():g} to {band.max():g}"
    if names.nunique() > MAX_GROUPS:
        names = names.where(names.isin(names.value_counts().index[: MAX_GROUPS - 1]), OTHERS)
    ordered = sorted(set(names), key=lambda name: (name in (BLANK, OTHERS), natural_order(name)))
    return {name: (names == name).to_numpy() for name in ordered}
