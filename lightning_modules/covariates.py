"""Fit the joint model of covariates and out-of-fold image scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.covariates import category, numbers
from slicewise.cohorts.splits import inner_folds
from slicewise.inference.calibration import fit_calibration
from slicewise.inference.covariates import Joint, Regression, Term, centred
from slicewise.inference.model import Model

if TYPE_CHECKING:
    from slicewise.lightning_modules.classifier import CohortClassifier, FoldResult

INNER_FOLDS = 5


def with_covariates(
    module: "CohortClassifier", model: Model, results: Sequence["FoldResult"], parts: Sequence[Sequence[Case]]
) -> tuple[Model, list[np.ndarray]]:
    """The model joined with the data's covariates, if it has any, and each fold's logits for its held-out cases.

    Args:
        module: Has the data and the wanted sensitivity.
        model: Of the images alone.
        results: What each of its folds learned.
        parts: Each fold's training and validation cases.
    """
    data, cohort = module.data, module.data.cohort
    if not data.covariates:
        return model, [result.logits.numpy() for result in results]
    table = pd.DataFrame(index=[case.id for case in cohort.cases])
    for index, name in enumerate(data.covariates):
        cells = [case.columns.get(name, "") for case in cohort.cases]
        table[index] = list(map(category, cells)) if (values := numbers(cells)) is None else values

    def fitted(inputs: pd.DataFrame, cases: Sequence[Case]) -> Regression:
        ids = [case.id for case in cases]
        return fit_regression(inputs.loc[ids], cohort.labels(ids))

    def out_of_fold(inputs: pd.DataFrame, cases: Sequence[Case], ids: Sequence[str]) -> np.ndarray:
        regressions: dict[str, Regression] = {}
        for train, held_out in inner_folds(cases, cohort.audit.groups, INNER_FOLDS, data.seed):
            regressions |= dict.fromkeys((case.id for case in held_out), fitted(inputs, train))
        return np.array([regressions[name].logits(row) for name, *row in inputs.loc[ids].itertuples()])

    joints, calibrations, logits = [], [], []
    for result, cases, images in zip(results, parts, model.calibrations, strict=True):
        # A fine-tuned network has out-of-fold scores for its validation cases only. The others' count as missing, so
        # that the covariates' weights rest on the same cases in both regressions.
        scores = pd.DataFrame(centred(result.logits.numpy()), result.held_out).add_prefix("image ")
        both, ids = table.join(scores), [case.id for case in cases]
        logits.append(out_of_fold(both, cases, result.held_out))
        calibrations.append(fit_calibration(logits[-1], cohort.labels(result.held_out), sensitivity=module.sensitivity))
        alone = fit_calibration(out_of_fold(table, cases, ids), cohort.labels(ids), sensitivity=module.sensitivity)
        compared = {"covariates": alone, "images": images}
        joints.append(Joint(list(data.covariates), fitted(both, cases), fitted(table, cases), compared))
    return replace(model, calibrations=tuple(calibrations), joints=tuple(joints)), logits


def fit_regression(inputs: pd.DataFrame, labels: np.ndarray) -> Regression:
    """A ridge logistic regression on columns of numbers, where NaN is missing, and of categories, where "" is."""
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = [column.to_numpy()[:, None] for _, column in inputs.items()]
    encoders = [
        make_pipeline(
            SimpleImputer(missing_values="", strategy="most_frequent", keep_empty_features=True),
            OneHotEncoder(sparse_output=False),
        )
        if column.dtype == object
        else make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        for column in columns
    ]
    blocks = [encoder.fit_transform(column) for encoder, column in zip(encoders, columns, strict=True)]
    fitted = LogisticRegression(max_iter=1000).fit(np.hstack(blocks), labels)
    weights = np.column_stack([fitted.coef_, fitted.intercept_]).T
    # Of two classes, scikit-learn scores only the second.
    weights = np.pad(weights, [(0, 0), (len(fitted.classes_) - weights.shape[1], 0)])
    *own_weights, (intercepts,) = np.split(weights, np.cumsum([block.shape[1] for block in blocks]))
    terms = []
    for (imputer, last), column, own in zip(encoders, columns, own_weights, strict=True):
        if isinstance(last, OneHotEncoder):
            levels = dict(zip(map(str, last.categories_[0]), own.tolist(), strict=True))
            terms.append(Term(levels | {"": levels[str(imputer.statistics_[0])]}))
        else:
            limits = np.quantile(imputer.transform(column), [0, 1]).tolist()
            terms.append(Term({"": (own[0] / last.scale_[0]).tolist()}, float(last.mean_[0]), limits))
    return Regression(intercepts.tolist(), terms)
