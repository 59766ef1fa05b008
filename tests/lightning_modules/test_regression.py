import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from slicewise.lightning_modules.covariates import fit_regression


@pytest.mark.parametrize("classes", [2, 3])
def test_plain_values_give_scikit_learns_probabilities(classes):
    rng = np.random.default_rng(0)
    labels = np.arange(60) % classes
    inputs = pd.DataFrame({"age": rng.normal(50 + 8 * labels, 10), "site": rng.choice(["a", "a", "b", "c"], 60)})
    inputs.loc[:4, "age"], inputs.loc[3:8, "site"] = np.nan, ""
    age = inputs.age.fillna(inputs.age.mean())
    design = np.column_stack([(age - age.mean()) / age.std(ddof=0), pd.get_dummies(inputs.site.replace("", "a"))])
    expected = LogisticRegression().fit(design, labels).predict_proba(design)
    # Columns that a fold has no value of change nothing.
    for table in (inputs, inputs.assign(number=np.nan, category="")):
        regression = fit_regression(table, labels)
        found = softmax([regression.logits(row) for row in table.itertuples(index=False)], axis=1)
        assert found == pytest.approx(expected, abs=2e-3)
