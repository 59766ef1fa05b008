"""NRRD and MetaImage, with attached or detached voxels, through SimpleITK."""

import re
import zlib
from pathlib import Path
from threading import Lock

import numpy as np
import SimpleITK as sitk

from slicewise.imaging.readers.formats import header_and_data, suffix
from slicewise.imaging.readers.limits import volume_shape
from slicewise.imaging.readers.planes import LPS_TO_RAS
from slicewise.imaging.scan import Scan

# The C libraries behind both formats keep state in globals.
ONE_AT_A_TIME = Lock()
ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


def read(path: Path) -> Scan:
    """Read one volume or slice."""
    _, data = header_and_data(path)  # Names a missing data file, which ITK does not.
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    is_nrrd = suffix(path) in (".nrrd", ".nhdr")
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    with ONE_AT_A_TIME:
        reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        padded = (*size, 1) if len(size) == 2 else size
        shape = volume_shape(path, (*padded, components) if components > 1 else size)
        voxels = sitk.GetArrayFromImage(reader.Execute()).T.reshape(shape)
    if not is_nrrd:
        _verify_checksum(path, data, voxels.nbytes)

    axes = min(len(size), 3)
    affine = np.eye(4)
    affine[:axes, :axes] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:axes, :axes]
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    return Scan(voxels, LPS_TO_RAS @ affine)


def _verify_checksum(path: Path, data: Path, size: int) -> None:
    """MetaIO ignores zlib's errors, and returns whatever came out of a damaged stream."""
    with path.open("rb") as stream:
        header = re.match(rb"(?s).*?ElementDataFile[^\n]*\n?", stream.read(1 << 20))
    if header and re.search(rb"(?mi)^CompressedData\s*=\s*[t1]", header[0]):
        inflater = zlib.decompressobj(ZLIB_OR_GZIP)
        found = len(inflater.decompress(memoryview(data.read_bytes())[header.end() if data == path else 0 :], size + 1))
        if found != size or not inflater.eof:
            raise EOFError(f"it inflates to {found:,} bytes, not {size:,}")
