"""Segmented scans on disk."""

import nibabel as nib
import numpy as np

from slicewise.cohorts.cohort import Case
from tests.imaging.tissue_phantom import TUMOUR, X, Y, Z, imaged, tissues

TISSUES = tissues(tumour_radius=0.35)
SCAN = imaged(TISSUES)
# Shells of necrosis, enhancement and oedema, numbered as in BraTS 2017.
LABELS = np.array([1, 4, 2], np.uint8)[np.digitize((X - 0.3) ** 2 + (Y - 0.2) ** 2 + Z**2, [0.15**2, 0.25**2])]
LABELS *= TISSUES == TUMOUR


def write_case(folder, name="a", voxels=SCAN.voxels, labels=LABELS, affine=SCAN.affine, scheme="brats2017"):
    image, mask = folder / f"{name}.nii", folder / f"{name}_mask.nii"
    nib.Nifti1Image(voxels, affine).to_filename(image)
    nib.Nifti1Image(labels, affine).to_filename(mask)
    return Case(name, name, None, {"t1ce": image}, mask, scheme)
