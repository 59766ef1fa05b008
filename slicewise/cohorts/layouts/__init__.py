"""Whatever is on the user's disk, to a cohort.

A layout is one file with a function `(root, request) -> Cohort | None`, listed in `LAYOUTS`. It returns None for a
folder that is not its kind.
"""

from dataclasses import replace
from pathlib import Path

from slicewise.cohorts.cohort import Cohort
from slicewise.cohorts.layouts.files import Request
from slicewise.cohorts.layouts.manifest import open_manifest
from slicewise.cohorts.names import usual_spellings
from slicewise.errors import InputError

# The most particular come first: BraTS's HGG and LGG would also pass for one folder a class.
LAYOUTS = (open_manifest,)


def open_cohort(
    root: Path, *, labelled: bool = True, label_column: str | None = None, mask_scheme: str | None = None
) -> Cohort:
    """Recognise a cohort's layout and list its cases.

    Args:
        root: A manifest, or a folder in any known layout.
        labelled: False for prediction and the autoencoder, which need neither labels nor patients.
        label_column: The column of the manifest or of `participants.tsv` that holds the labels.
        mask_scheme: What the masks' numbers mean. It overrides the layout's own scheme.
    """
    root = Path(root).expanduser().absolute()
    if not root.exists():
        raise InputError(f"{root}: there is no such file or folder. Give a manifest or a cohort's folder.")
    request = Request(labelled, label_column.strip().lower() if label_column else None)
    cohort = next(filter(None, (layout(root, request) for layout in LAYOUTS)), None)
    if cohort is None:
        raise InputError(f"{root} is in no known layout.")
    spelling = usual_spellings(case.label for case in cohort.cases if case.label)
    cases = (
        replace(case, label=spelling.get(case.label or ""), mask_scheme=mask_scheme or case.mask_scheme)
        for case in cohort.cases
    )
    return replace(cohort, cases=tuple(cases))
