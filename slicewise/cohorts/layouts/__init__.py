"""Whatever is on the user's disk, to a cohort.

A layout is one file with a function `(root, request) -> Cohort | None`, listed in `LAYOUTS`. It returns None for a
folder that is not its kind.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from slicewise.cohorts.cohort import UNNAMED_MODALITY, Case, Cohort
from slicewise.cohorts.layouts.bids import open_bids
from slicewise.cohorts.layouts.brats import open_brats
from slicewise.cohorts.layouts.class_folders import open_class_folders
from slicewise.cohorts.layouts.figshare import open_figshare
from slicewise.cohorts.layouts.files import NoLabels, Request, is_folder
from slicewise.cohorts.layouts.manifest import open_manifest
from slicewise.cohorts.layouts.modalities import split_name
from slicewise.cohorts.layouts.nnunet import open_nnunet
from slicewise.cohorts.layouts.scans import open_scans
from slicewise.cohorts.names import column_key, usual_spellings
from slicewise.cohorts.tables import is_table
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.imaging.readers import is_scan, stem
from slicewise.imaging.readers.formats import split_choice, suffix

__all__ = ["NoLabels", "open_cohort", "open_inputs", "renamed"]

# The most particular come first: BraTS's HGG and LGG would also pass for one folder a class.
LAYOUTS = (open_manifest, open_bids, open_brats, open_nnunet, open_figshare, open_class_folders, open_scans)


def open_cohort(
    root: Path, *, labelled: bool = True, label_column: str | None = None, mask_scheme: str | None = None
) -> Cohort:
    """Recognise a cohort's layout and list its cases.

    Args:
        root: A manifest, or a folder in any known layout.
        labelled: False for prediction and the autoencoder, which need neither labels nor patients.
        label_column: The column of the manifest or of `participants.tsv` that holds the labels.
        mask_scheme: What the masks' numbers mean. It overrides the layout's own scheme.

    Raises:
        NoLabels: `labelled` is all that stands in the way.
    """
    root = _absolute(root)
    if not split_choice(root)[0].exists():
        raise InputError(f"{root}: there is no such file or folder. Give a manifest or a cohort's folder.")
    if not is_folder(root) and is_scan(root):
        if labelled:
            raise NoLabels(f"{root} is one scan, with no label. Give a manifest or a cohort's folder.")
        cohort = _one_scan(root)
    else:
        cohort = _recognise(root, Request(labelled, column_key(label_column or "") or None))
    return replace(
        cohort, cases=tuple(replace(case, mask_scheme=mask_scheme or case.mask_scheme) for case in cohort.cases)
    )


def open_inputs(path: Path, modalities: Sequence[str], *, volumes: bool = True) -> Cohort:
    """The cases that a path given to `predict` stands for, with their images under the model's names.

    A scan that is missing or unreadable stays a case, and fails when it is read. So does a case whose images cannot be
    matched to the modalities: it keeps its own names for them. What is passed over is printed.

    Args:
        path: One scan, one case's folder, a manifest or a cohort's folder.
        modalities: The model's.
        volumes: Whether a folder of numbered pictures is one scan. False, for a model of single slices, makes a case
            of each picture.
    """
    path = _absolute(path)
    request = Request(False, modalities=tuple(name for name in modalities if name != UNNAMED_MODALITY), volumes=volumes)
    if is_folder(path) or is_table(path):
        cohort = _recognise(path, request)
    else:
        # Only its dataset says what the channels of a 4D file are.
        channels = open_nnunet(path, request) if path.is_file() else None
        cohort = channels if channels and len(channels.modalities) > 1 else _one_scan(path)
    for note in cohort.notes:
        say(note)
    return replace(cohort, cases=tuple(renamed(case, modalities) for case in cohort.cases))


def _absolute(path: Path) -> Path:
    path = Path(path).expanduser().absolute()
    # Cases are named after their folders, so `..` will not do.
    return path.resolve() if ".." in path.parts else path


def _recognise(root: Path, request: Request) -> Cohort:
    layout, cohort = next(((each, found) for each in LAYOUTS if (found := each(root, request))), (None, None))
    if cohort is None:
        raise InputError(
            f"{root} holds no scans and no manifest.csv. Give a manifest, or a folder of NIfTI, DICOM, NRRD, MHA, "
            "PNG, JPEG, TIFF or figshare .mat files. Unpack archives first."
        )
    if request.labelled and request.label_column not in (None, "label") and layout not in (open_manifest, open_bids):
        raise InputError(
            f"The label column is `{request.label_column}`, but {root} has no manifest.csv, so its folders or files "
            "give the labels. Give the path of the manifest, or leave out --data.label_column (--label_column)."
        )
    spelling = usual_spellings(case.label for case in cohort.cases if case.label)
    return replace(cohort, cases=tuple(replace(case, label=spelling.get(case.label or "")) for case in cohort.cases))


def _one_scan(path: Path) -> Cohort:
    name = stem(path)
    mask = path if suffix(path) == ".mat" else None
    return Cohort((Case(name, name, None, {UNNAMED_MODALITY: path}, mask),), patients_known=False)


def renamed(case: Case, modalities: Sequence[str]) -> Case:
    """Match a case's images to a model's modalities, where there is only one way to."""
    if len(case.images) == 1 == len(modalities) and UNNAMED_MODALITY in (*case.images, *modalities):
        return replace(case, images=dict(zip(modalities, case.images.values(), strict=True)))
    images = {}
    for name, path in case.images.items():
        prefix, known = split_name(stem(path) if name == UNNAMED_MODALITY else name, modalities)
        fits = known in modalities and known not in case.images and (name == UNNAMED_MODALITY or not prefix)
        images[known if known and fits else name] = path
    return replace(case, images=images)
