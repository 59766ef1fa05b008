"""Which format a path is in and which files make it up, judged without reading any image."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from slicewise.errors import InputError
from slicewise.imaging.readers.limits import MAX_FILES_IN_FOLDER

# Each format is the name of a module of this package.
FORMATS = {
    **dict.fromkeys([".nii.gz", ".nii", ".hdr", ".img"], "nifti"),
    **dict.fromkeys([".dcm", ".dicom", ".ima"], "dicom"),
    **dict.fromkeys([".nrrd", ".nhdr", ".mha", ".mhd"], "itk"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"], "pictures"),
    ".mat": "matlab",
}
LITTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx", "$recycle.bin", "system volume information"}
SERIES_CHOICE = re.compile(r"(.+)#([\w.-]+)")


def suffix(path: Path) -> str:
    """The image suffix in lower case, or "" if the name has none."""
    name = path.name.lower()
    return next((ending for ending in FORMATS if name.endswith(ending)), "")


def stem(path: Path) -> str:
    """The name without its image suffix. Other dots stay, as in a DICOM UID or a date."""
    return path.name[: len(path.name) - len(suffix(path))]


def is_litter(name: str) -> bool:
    """Whether an operating system or a DICOM viewer left this file or folder behind."""
    return name.startswith(".") or name.lower() in LITTER


def split_choice(path: Path) -> tuple[Path, str | None]:
    """`folder#7` as the folder and the DICOM series chosen in it. A path that exists is taken as it is."""
    match = SERIES_CHOICE.fullmatch(str(path))
    return (Path(match[1]), match[2]) if match and not path.exists() else (path, None)


def files_in(folder: Path) -> list[Path]:
    """The files directly in a folder, without litter, sorted."""
    names = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_litter(entry.name) and entry.is_file():
                names.append(entry.name)
            if len(names) > MAX_FILES_IN_FOLDER:
                raise InputError(f"{folder} holds over {MAX_FILES_IN_FOLDER:,} files. Give each study its own folder.")
    return [folder / name for name in sorted(names)]


def folders_below(root: Path, unreadable: Callable[[OSError], object] | None = None) -> Iterator[Path]:
    """A folder and all below it, without litter. Links are followed, and no folder comes twice."""
    seen = set()
    for folder, names, _ in os.walk(root, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            names.clear()
            continue
        seen.add(real)
        names[:] = sorted(name for name in names if not is_litter(name))
        yield Path(folder)


def file_format(file: Path) -> str | None:
    """By suffix, else by content, because scanners name DICOM files `IM0001` or by a UID."""
    if known := suffix(file):
        return FORMATS[known]
    with file.open("rb") as stream:
        start = stream.read(132)
    # Old files have no preamble and open with one of the first elements of group 0008.
    bare = start[:4] in (b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0")
    return "dicom" if start[128:] == b"DICM" or bare else None


def dicom_files(path: Path) -> list[Path]:
    """A DICOM file itself, or those directly in a folder. A choice by UID also looks in the folders below."""
    place, choice = split_choice(path)
    if not place.is_dir():
        return [place]
    folders = folders_below(place) if choice and not choice.isdigit() else [place]
    return [file for folder in folders for file in files_in(folder) if file_format(file) == "dicom"]


def numbered_slices(folder: Path) -> list[Path]:
    """A folder's pictures in the order of their numbers, 2 before 10."""
    images = [file for file in files_in(folder) if suffix(file)]
    if not images:
        raise InputError(f"{folder} holds no DICOM files or numbered pictures. Name the scan's own file or folder.")
    # Splitting on digits leaves the words at even places and the numbers at odd ones.
    parts = {file: re.split(r"([0-9]+)", stem(file).lower()) for file in images}
    families = {tuple(split[::2]): file.name for file, split in parts.items()}
    numbers = {file: [int(number) for number in split[1::2]] for file, split in parts.items()}
    counted = any(len(set(place)) == len(images) for place in zip(*numbers.values(), strict=False))
    if len(families) > 1 or not counted or any(FORMATS[suffix(file)] != "pictures" for file in images):
        examples = list(families.values()) if len(families) > 1 else [file.name for file in images]
        raise InputError(
            f"{folder} is not one scan: it holds {', '.join(examples[:4])}. Name one file, or keep only pictures "
            "whose names differ in a slice number."
        )
    return sorted(images, key=numbers.__getitem__)


def format_of(path: Path) -> str:
    """The format of a file, a folder or a `folder#series`."""
    place, choice = split_choice(path)
    if place.is_dir():
        if any(file_format(file) == "dicom" for file in files_in(place)) or (choice and dicom_files(path)):
            return "dicom"
        if choice:
            raise InputError(f"{place} holds no DICOM files, so #{choice} chooses nothing. Correct the path.")
        numbered_slices(place)
        return "pictures"
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file or folder. Correct the path.")
    if found := file_format(path):
        return found
    raise InputError(f"{path} is not a kind of image that can be read. Use DICOM or one of: {' '.join(FORMATS)}.")


def is_scan(path: Path) -> bool:
    """Whether this is one image: an image file, a DICOM folder or series, or a folder of numbered slices.

    Of a `.hdr` and `.img` pair only the header counts, so that listing a folder finds the scan once.
    """
    if (is_litter(path.name) and path.name != "..") or suffix(path) == ".img":
        return False
    try:
        format_of(path)
    except (InputError, OSError):
        return False
    return True


def header_and_data(path: Path) -> tuple[Path, Path]:
    """The files that hold an image's header and its voxels. In most formats they are the same file."""
    ending = suffix(path)
    if ending in (".hdr", ".img"):
        pair = {suffix(file): file for file in files_in(path.parent) if stem(file) == stem(path)}
        if not {".hdr", ".img"} <= pair.keys():
            raise InputError(f"{path} is half of a .hdr and .img pair. Put the other half beside it.")
        return pair[".hdr"], pair[".img"]
    if FORMATS.get(ending) != "itk":
        return path, path
    with path.open("rb") as stream:
        header = re.split(rb"\n\r?\n" if "n" in ending else rb"\0", stream.read(1 << 20), maxsplit=1)[0]
    named = re.search(rb"^(?:ElementDataFile\s*=|data ?file:)[ \t]*([^\r\n]+)", header, re.MULTILINE | re.IGNORECASE)
    if not named or named[1].strip().upper() == b"LOCAL":
        return path, path
    data = path.parent / os.fsdecode(named[1].strip())
    if not data.is_file():
        raise InputError(f"{path} keeps its voxels in {data}, which is not a file. Put it there, or save one file.")
    return path, data
