"""The BraTS cases that every side works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

CASES = 3
FIELD_SD = 0.15


@contextmanager
def prepared_cases(data: Path) -> Iterator[list[Path]]:
    """Folders for the first, middle and last case under `data`, which holds BraTS 2017 to 2020 at any depth.

    Each has `original`, `biased` and `mask` as NIfTI, `brain.npy`, and the tumour's box in RAS+ order as `tumour.npz`.
    """
    import nibabel as nib

    from slicewise.radiomics.cropping import bounding_box

    images = sorted(data.absolute().rglob("*_t1ce.nii.gz"))
    if len(images) < CASES:
        raise SystemExit(f"{data} holds fewer than {CASES} BraTS cases (*_t1ce.nii.gz beside *_seg.nii.gz).")
    with TemporaryDirectory() as scratch:
        folders = []
        for seed, index in enumerate(np.linspace(0, len(images) - 1, CASES, dtype=int)):
            image, mask = images[index], images[index].with_name(images[index].name.replace("_t1ce.", "_seg."))
            folder = Path(scratch) / image.name.removesuffix("_t1ce.nii.gz")
            folder.mkdir()
            (folder / "original.nii.gz").symlink_to(image)
            (folder / "mask.nii.gz").symlink_to(mask)
            scan = nib.Nifti1Image.from_filename(image)
            voxels = np.asarray(scan.dataobj)
            np.save(folder / "brain.npy", voxels > 0)
            biased = voxels * known_field(voxels > 0, seed)
            nib.Nifti1Image(biased, scan.affine).to_filename(folder / "biased.nii.gz")

            voxels, labels = (np.asarray(nib.as_closest_canonical(nib.load(file)).dataobj) for file in (image, mask))
            box = bounding_box(labels, margin=1)
            boxed = {"voxels": np.asfortranarray(voxels[box], np.float64), "labels": labels[box]}
            np.savez(folder / "tumour.npz", allow_pickle=False, **boxed)
            folders.append(folder)
        yield folders


def known_field(brain: np.ndarray, seed: int) -> np.ndarray:
    """A random slope, bowl and twist, whose logarithm has an SD of `FIELD_SD` over the brain."""
    x, y, z = np.ix_(*(np.linspace(-1, 1, length, dtype=np.float32) for length in brain.shape))
    a, b, c, d, e, f = np.random.default_rng(seed).normal(size=6).tolist()
    logs = (a * x + b * y + d * (x * x + y * y) + e * x * y) + (c * z + f * z * z)
    return np.asarray(np.exp((logs - logs[brain].mean()) * (FIELD_SD / logs[brain].std())))
