"""Classifiers of brain MRI. For research, not diagnosis.

`slicewise.crossval("pretrained/screening.yaml", data="cohort/")` trains and scores a recipe, and
`slicewise.load("model.ckpt").predict("scan.nii.gz").probabilities` applies a model.
"""

from slicewise.api import adapt, check, compare, crossval, fit, index, load, report, test
from slicewise.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "adapt", "check", "compare", "crossval", "fit", "index", "load", "report", "test"]
