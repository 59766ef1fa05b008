"""Demo cohorts on disk: ordinary NIfTI files and a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import nibabel
import numpy as np
from filelock import FileLock

from slicewise.atomic import replacing
from slicewise.cohorts.demo.anatomy import draw_head
from slicewise.cohorts.demo.grid import Grid
from slicewise.cohorts.demo.scanner import SITES, acquire
from slicewise.cohorts.demo.tumours import TUMOURS, segment
from slicewise.cohorts.tables import read_rows, write_table
from slicewise.console import track
from slicewise.errors import InputError
from slicewise.imaging.cache import cache_key, entry_path
from slicewise.parallel import in_parallel

Variant = Literal["tumours", "grades", "multimodal"]

# Raise this whenever the phantoms change, so that cached cohorts are drawn again.
PHANTOM_VERSION = 3
THICK_SLICES = Grid((56, 64, 20), (3.25, 3.25, 6.0))


@dataclass(frozen=True)
class Design:
    """What a variant holds.

    Args:
        grid: Every image's grid.
        labels: Dealt to the patients in turn, so that a repeated label is that much more common.
        sequences: The sequence in each image column.
        telling: The one sequence in which tumours show.
        brats: Whether the files follow BraTS, with no skull and with labelled parts in the masks.
    """

    grid: Grid
    labels: tuple[str, ...]
    sequences: Mapping[str, str]
    telling: str = "t1ce"
    brats: bool = False


DESIGNS = {
    "tumours": Design(THICK_SLICES, ("normal", "glioma", "meningioma", "metastasis", "normal"), {"image": "t1ce"}),
    "grades": Design(Grid((76, 90, 46), (2.0, 2.0, 3.0)), ("LGG", "GBM"), {"image_t1ce": "t1ce"}, brats=True),
    "multimodal": Design(
        THICK_SLICES, ("normal", "glioma"), {"image_t1": "t1", "image_t2": "t2", "image_flair": "flair"}, "flair"
    ),
}


def demo_cohort(variant: Variant = "tumours", patients: int = 130, seed: int = 0) -> Path:
    """The manifest of a demo cohort in the cache, which is written on first use. See `write_demo_cohort`."""
    design = _design(variant, patients)
    name = f"{variant}-{cache_key(PHANTOM_VERSION, patients, seed)[:12]}"
    manifest = entry_path("demo", name) / "manifest.csv"
    with FileLock(entry_path("demo", f"{name}.lock")):
        if manifest.is_file():
            files = (row[column] for row in read_rows(manifest).rows.values() for column in (*design.sequences, "mask"))
            if all((manifest.parent / file).is_file() for file in files):
                return manifest
        return write_demo_cohort(manifest.parent, variant, patients, seed)


def write_demo_cohort(folder: Path, variant: Variant = "tumours", patients: int = 130, seed: int = 0) -> Path:
    """Write a cohort of phantoms, one case a patient, and return its manifest.

    Args:
        folder: Where to write it.
        variant: "tumours" is T1ce of normal heads (40%), gliomas, meningiomas and metastases. "grades" is
            skull-stripped T1ce of LGG and GBM, with BraTS 2017's mask labels. "multimodal" is T1, T2 and FLAIR of
            normal heads and gliomas, which show in FLAIR only.
        patients: How many.
        seed: The same seed gives the same voxels.
    """
    design, folder = _design(variant, patients), Path(folder)
    # Each label meets the sites in turn, so that the site says nothing about the label; nor does the shuffled ID.
    labels = sorted(design.labels[number % len(design.labels)] for number in range(patients))
    places = np.random.default_rng(seed).permutation(patients)

    def write_case(number: int) -> dict[str, str]:
        patient = f"phantom-{seed}-{number + 1:03d}"
        label, site = labels[places[number]], list(SITES)[places[number] % len(SITES)]
        row = {"case": patient, "patient": patient, "label": label, "site": site}
        rng = np.random.default_rng([seed, list(DESIGNS).index(variant), number + 1])
        for column, voxels in _phantom(design, label, site, rng).items():
            row[column] = f"scans/{patient}_{column.removeprefix('image_')}.nii.gz"
            _save(voxels, design.grid, folder / row[column])
        # Nor do these say anything about the label.
        row |= {"age": str(rng.integers(25, 81)), "sex": str(rng.choice(["F", "M"]))}
        return row | {"mask_scheme": "brats2017" if design.brats else "binary", "synthetic": "true"}

    rows = list(track(in_parallel(write_case, range(patients)), "Drawing phantoms", patients))
    # The manifest comes last: a cohort that has one is whole.
    write_table(rows, folder / "manifest.csv")
    return folder / "manifest.csv"


def _design(variant: str, patients: int) -> Design:
    if variant not in DESIGNS:
        raise InputError(f"There is no demo cohort '{variant}'. Choose one of: {', '.join(DESIGNS)}.")
    if patients < 1:
        raise InputError(f"A demo cohort cannot have {patients} patients. Ask for at least one.")
    return DESIGNS[variant]


def _phantom(design: Design, label: str, site: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One case's images and mask, by manifest column."""
    # Separate streams keep the label from touching anything but the tumour.
    anatomy, disease, *scanners = rng.spawn(2 + len(design.sequences))
    head = draw_head(design.grid, anatomy)
    tumour = TUMOURS[label](head, disease)
    volumes = {}
    for (column, sequence), scanner in zip(design.sequences.items(), scanners, strict=True):
        layers = head.layers + tumour if sequence == design.telling else head.layers
        image = acquire(design.grid, layers, sequence, site, scanner)
        volumes[column] = image * (head.depth > 0) if design.brats else image
    mask = segment(head, tumour)
    return volumes | {"mask": mask if design.brats else np.minimum(mask, 1)}


def _save(voxels: np.ndarray, grid: Grid, path: Path) -> None:
    image = nibabel.Nifti1Image(voxels, grid.affine)
    image.set_qform(grid.affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = b"synthetic phantom"
    with replacing(path) as scratch:
        nibabel.save(image, scratch)
