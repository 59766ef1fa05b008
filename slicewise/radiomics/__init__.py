"""Radiomic features of a tumour's regions, as the Image Biomarker Standardisation Initiative (IBSI) defines them.

Numba and pandas are imported only when something has to be computed or tabulated.
"""

from slicewise.radiomics.case import case_features
from slicewise.radiomics.features import region_features
from slicewise.radiomics.settings import RadiomicsSettings
from slicewise.radiomics.table import extract

__all__ = ["RadiomicsSettings", "case_features", "extract", "region_features"]
