"""NRRD and MetaImage, with attached or detached voxels, through SimpleITK."""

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


def read(path: Path) -> Scan:
    """Read one volume or slice."""
    header_and_data(path)  # Names a missing data file, which ITK does not.
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if suffix(path) in (".nrrd", ".nhdr") else "MetaImageIO")
    with ONE_AT_A_TIME:
        reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        padded = (*size, 1) if len(size) == 2 else size
        shape = volume_shape(path, (*padded, components) if components > 1 else size)
        voxels = sitk.GetArrayFromImage(reader.Execute()).T.reshape(shape)

    axes = min(len(size), 3)
    affine = np.eye(4)
    affine[:axes, :axes] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:axes, :axes]
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    return Scan(voxels, LPS_TO_RAS @ affine)
