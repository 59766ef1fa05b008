"""Small scans and cohorts for tests."""

import nibabel as nib
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def head(seed, shape=(36, 40, 28)):
    """An ellipsoid, the same for every seed, with a texture of its own."""
    radius = sum(((axis - (n - 1) / 2) / (0.42 * n)) ** 2 for axis, n in zip(np.indices(shape), shape, strict=True))
    texture = gaussian_filter(np.random.default_rng(seed).normal(size=shape), shape[0] / 30)
    return ((radius < 1) * (120 + 25 * texture / texture.std())).clip(0, 255).astype(np.uint8)


def save(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name:
        nib.Nifti1Image(voxels, np.eye(4) if affine is None else affine).to_filename(path)
    else:
        Image.fromarray(voxels).save(path)
    return path


def shifted(millimetres):
    affine = np.eye(4)
    affine[0, 3] = millimetres
    return affine


def lay_out(root, *names):
    """Empty files: recognising a layout opens no image."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def files_of(cohort):
    return {case.id: {name: path.name for name, path in case.images.items()} for case in cohort.cases}
