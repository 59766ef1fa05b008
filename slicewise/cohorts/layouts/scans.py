"""A plain folder of scans, at any depth, with no labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from slicewise.cohorts.cohort import UNNAMED_MODALITY, Case, Cohort
from slicewise.cohorts.layouts.files import NoLabels, Request, distinct_ids, entries, subfolders
from slicewise.cohorts.layouts.modalities import MASK, MASK_FOLDERS, split_name
from slicewise.cohorts.names import counted, natural_order, some
from slicewise.imaging.readers import is_scan, stem
from slicewise.imaging.readers.formats import FORMATS, format_of, suffix


@dataclass(frozen=True)
class Found:
    """The files of one case. `place` is its only file without the suffix, its own folder, or its files' prefix."""

    place: Path
    images: dict[str, Path]
    mask: Path | None = None


def open_scans(root: Path, request: Request) -> Cohort | None:
    """Every scan in or below a folder."""
    # A cohort of one stack of pictures is of no use, unless a model that reads volumes is to predict it.
    found = cases_in(root, request, may_be_stack=bool(request.volumes))
    if not found:
        return None
    if request.labelled:
        raise NoLabels(
            f"{root} holds {counted(len(found), 'case')} but no labels. Put each class in a folder of its own, "
            "or add a manifest.csv with the columns patient, label and image."
        )
    ids = case_ids(found, root)
    cases = tuple(Case(name, name, None, each.images, each.mask) for name, each in zip(ids, found, strict=True))
    return Cohort(cases, patients_known=False, notes=stack_notes(found))


def cases_in(folder: Path, request: Request, *, may_be_stack: bool) -> list[Found]:
    """The cases in and below a folder. `may_be_stack` lets its own numbered pictures be the slices of one scan."""
    if _is_one_scan(folder, may_be_stack):
        return [Found(folder, {UNNAMED_MODALITY: folder})]
    scans, below = [path for path in entries(folder) if not path.is_dir() and _is_image_file(path)], []
    for inner in subfolders(folder):
        named = split_name(inner.name, request.modalities)[1] is not None
        # Patients' folders are numbered, and those of classes are words.
        stack = request.volumes if request.volumes is not None else named or any(map(str.isdigit, inner.name))
        if _is_one_scan(inner, stack) and inner.name.lower() not in MASK_FOLDERS:
            scans.append(inner)
        elif inner.name.lower() not in {*MASK_FOLDERS, MASK}:
            below += cases_in(inner, request, may_be_stack=False)
    return sorted([*_grouped(folder, scans, request), *below], key=lambda each: natural_order(each.place))


def case_ids(found: Sequence[Found], root: Path) -> list[str]:
    """The shortest endings of the cases' paths that tell them apart."""
    paths = [each.place.relative_to(root).parts or (root.name,) for each in found]
    longest = max(map(len, paths))
    return distinct_ids([["_".join(parts[-length:]) for length in range(1, longest + 1)] for parts in paths])


def stack_notes(found: Sequence[Found]) -> tuple[str, ...]:
    """Say which folders of pictures were taken for volumes, since they might have been separate cases."""
    folders = (path for each in found for path in each.images.values() if path.is_dir())
    stacks = [path.name for path in folders if format_of(path) == "pictures"]
    return (f"Each of these folders of numbered pictures is read as one scan: {some(stacks)}.",) if stacks else ()


def _is_image_file(path: Path) -> bool:
    # A broken link stays a case, so that the checks report it.
    return suffix(path) not in ("", ".img") or is_scan(path)


def _is_one_scan(folder: Path, may_be_stack: bool) -> bool:
    if not is_scan(folder):
        return False
    if format_of(folder) == "pictures":
        # `t1.png` and `t2.png` are numbered too.
        return may_be_stack and not all(split_name(stem(file))[1] for file in entries(folder) if suffix(file))
    # A stray DICOM file must not hide the volumes or the folders beside it.
    volumes = any(FORMATS.get(suffix(file)) in ("nifti", "itk") for file in entries(folder))
    return not volumes and not any(map(is_scan, subfolders(folder)))


def _grouped(folder: Path, scans: list[Path], request: Request) -> Iterator[Found]:
    """Join the files of one folder whose names differ only in the modality, and give each case its mask."""
    # Loose DICOM files are the slices of one series.
    loose = {path for path in scans if path.is_file() and format_of(path) == "dicom"}
    if loose:
        yield Found(folder, {UNNAMED_MODALITY: folder})
    cases: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    masks: dict[str, Path] = {}
    for path in (path for path in scans if path not in loose):
        prefix, role = split_name(stem(path), request.modalities)
        if role == MASK:
            masks[split_name(prefix, request.modalities)[0]] = path
        else:
            cases[prefix].append((role or UNNAMED_MODALITY, path))
    for prefix, files in cases.items():
        mask = masks.get(prefix) or (masks.get("") if len(cases) == 1 else None)
        images = dict(files)
        if len(images) == len(files) and (not prefix or (len(files) > 1 and UNNAMED_MODALITY not in images)):
            yield Found(folder if len(cases) == 1 and prefix in ("", folder.name) else folder / prefix, images, mask)
        else:
            yield from (Found(folder / stem(path), {modality: path}, mask) for modality, path in files)
