"""The figshare brain tumour set (Cheng et al. 2015): one slice a MATLAB 7.3 file, in a struct named `cjdata`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py

from slicewise.errors import InputError
from slicewise.imaging.readers.limits import MAX_AXIS_LENGTH, volume_shape
from slicewise.imaging.readers.planes import picture_scan
from slicewise.imaging.readers.reading import blaming
from slicewise.imaging.scan import Scan

LABELS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


@dataclass(frozen=True)
class Record:
    """What a file says about its slice.

    Args:
        label: meningioma, glioma or pituitary.
        patient: The ID as published.
    """

    label: str
    patient: str


def read(path: Path) -> Scan:
    """Read the slice."""
    return _plane(path, "image")


def read_tumour_mask(path: Path) -> Scan:
    """Read the tumour's mask, on the slice's grid."""
    return _plane(path, "tumorMask")


def read_record(path: Path) -> Record:
    """Read the label and the patient, without the image."""
    with _field(path, "label") as label, _field(path, "PID") as patient:
        if label.size != 1 or label[()].item() not in LABELS or patient.size > MAX_AXIS_LENGTH:
            raise InputError(f"{path} needs a patient ID and a label of 1, 2 or 3. Download it again.")
        return Record(LABELS[label[()].item()], "".join(map(chr, patient[()].ravel())).strip())


def _plane(path: Path, name: str) -> Scan:
    with _field(path, name) as dataset:
        # MATLAB stores columns first, so h5py sees (slices, columns, rows).
        rows, columns, slices = volume_shape(path, dataset.shape[::-1])
        return picture_scan(dataset[()].reshape(slices, columns, rows).transpose(0, 2, 1))


@contextmanager
def _field(path: Path, name: str) -> Iterator[h5py.Dataset]:
    with blaming(path):
        with path.open("rb") as stream:
            if stream.read(10) == b"MATLAB 5.0":
                raise InputError(f"{path} is in an older MATLAB format. Save it with `save -v7.3`.")
        with h5py.File(path, "r", locking=False) as file:
            dataset = file.get(f"cjdata/{name}")
            if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "iuf":
                raise InputError(f"{path} has no cjdata.{name}, as figshare's slices do. Convert it to NIfTI or PNG.")
            yield dataset
