"""Everything that a run has to report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from slicewise.evaluation.localisation import Localisation

PARTS = {"train": "Training", "val": "Validation", "test": "Test"}


def other_column(name: str) -> str:
    """A manifest's column as `Results.cases` names it. Where another column holds the labels, `label` is just data."""
    return "label column" if name == "label" else name


class Finding(Protocol):
    """What a data check found. `summary` holds no ID or path; `cases` and `detail` may."""

    @property
    def severity(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def cases(self) -> Sequence[str]: ...
    @property
    def detail(self) -> str: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """A run's test predictions and their context.

    `title`, `notices` and `methods` are also printed in the shareable report, so they should hold no ID or path.

    Args:
        title: The report's heading.
        classes: The class names, in the model's order.
        positive: Which of two classes counts as positive. None where there are more.
        synthetic: Whether the cohort or the model's training data was generated.
        predictions: `case, patient, fold, label, predicted, p_<class>...`, one row for each time a case was tested.
        cases: The whole cohort: `case, patient, label`, `modalities` (as text) and the manifest's other columns.
        patients_known: False where the cohort has no patient IDs, so that only cases are counted.
        labels: For each class, and for `exclude`, how many cases came with each label.
        unfamiliar: Why each scored case that is unlike the training scans is so. None if that was not looked into.
        by: Columns of `cases` to break the figures down by.
        exclusions: Why each case that was left out was left out. A reason may hold paths.
        findings: From the data checks.
        notices: Caveats to show beside the result.
        methods: A paragraph that says what was done.
        curves: `stage, fold, epoch, train_loss, val_loss`.
        reconstructions: The autoencoder's inputs and outputs, each (n, H, W).
        embeddings: For each t-SNE plot's title, its (n, d) points and their n labels.
        picture: Draws a case, given its ID and fold, as an (H, W, 3) uint8 array.
        has_evidence: Whether those pictures carry a heat map.
        localisation: How near the heat maps are to the masks, if there are both.
        outlines: `case, patient, fold, unit` and the `overlap` of each outline with its mask, if there are both.
        importances: A forest's feature importances, by feature name.
        details: More JSON for metrics.json.
        splits: The rows of splits.csv.
        alone: With covariates, the `predictions` of the "covariates" alone and of the "images" alone.
        sections: For each page's name, the HTML under those of its headings that are kept from an earlier report.
    """

    title: str
    classes: Sequence[str]
    positive: str | None
    synthetic: bool
    predictions: pd.DataFrame
    cases: pd.DataFrame
    patients_known: bool = True
    labels: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    unfamiliar: Mapping[str, str] | None = None
    by: Sequence[str] = ()
    exclusions: Mapping[str, str] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    notices: Sequence[str] = ()
    methods: str = ""
    curves: pd.DataFrame | None = None
    reconstructions: tuple[np.ndarray, np.ndarray] | None = None
    embeddings: Mapping[str, tuple[np.ndarray, Sequence[str]]] = field(default_factory=dict)
    picture: Callable[[str, Any], np.ndarray] | None = None
    has_evidence: bool = False
    localisation: Localisation | None = None
    outlines: pd.DataFrame | None = None
    importances: pd.Series | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    splits: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["case", "patient", "fold", "split"]))
    alone: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    sections: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def included(self) -> pd.DataFrame:
        """The rows of `cases` that were not left out."""
        return self.cases[~self.cases["case"].isin(self.exclusions)].reset_index(drop=True)

    @property
    def parts(self) -> dict[str, pd.DataFrame]:
        """The rows of `splits` for each part that has any, by the name that a paper gives it."""
        found = {name: rows for part, name in PARTS.items() if len(rows := self.splits[self.splits["split"] == part])}
        # `test` and `validate` list only the cases that they score.
        return found if "Training" in found else {"Scored": self.predictions}
