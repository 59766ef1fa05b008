"""A DICOM series: classic or enhanced multi-frame, plain or compressed."""

import re
import struct
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, get_decoder

from slicewise.errors import InputError
from slicewise.imaging.readers.dicom_geometry import stack_frames
from slicewise.imaging.readers.dicom_series import chosen_series
from slicewise.imaging.readers.planes import luminance, picture_scan
from slicewise.imaging.readers.reading import blaming
from slicewise.imaging.scan import Scan

# pydicom decodes these only with further packages, the usual one under the GPL. SimpleITK bundles GDCM, which does.
GDCM_SYNTAXES = {uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes}


def read(path: Path) -> Scan:
    """Read a file, a folder that holds one series, or `folder#series`."""
    frames, affine = stack_frames(path, chosen_series(path))
    places = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.file].append((place, frame))
    planes = {}
    for file, placed in places.items():
        with blaming(file):
            pixels = _grey_frames(file)
            for place, frame in placed:
                plane = pixels[frame.index]
                scaled = (frame.slope, frame.intercept) != (1, 0)
                planes[place] = plane.astype(np.float32) * frame.slope + frame.intercept if scaled else plane
    stack = np.stack([planes[place] for place in range(len(frames))])
    return picture_scan(stack) if affine is None else Scan(stack.T, affine)


def _grey_frames(file: Path) -> np.ndarray:
    """(frames, rows, columns) before rescaling, with high values bright."""
    dataset = pydicom.dcmread(file, force=True)
    if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise EOFError("it ends before its pixels do")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in GDCM_SYNTAXES:
        pixels = _decode_with_gdcm(dataset)
    elif (
        syntax in uid.AllTransferSyntaxes
        and syntax not in uid.MPEGTransferSyntaxes
        and get_decoder(syntax).is_available
    ):
        pixels = dataset.pixel_array
    else:
        raise InputError(f"{file} is compressed as {syntax.name}, which cannot be read. Export it uncompressed.")

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = luminance(apply_color_lut(pixels, dataset))
    elif dataset.SamplesPerPixel == 3:
        pixels = luminance(pixels)
    elif dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
    return pixels.reshape(-1, dataset.Rows, dataset.Columns)


def _decode_with_gdcm(dataset: pydicom.Dataset) -> np.ndarray:
    """The stored values. GDCM gets a copy with the pixels alone, or it would rescale and invert by its own rules."""
    import SimpleITK as sitk

    # GDCM believes a JPEG's own frame header, and a damaged one can crash the process.
    size = re.escape(struct.pack(">HHB", dataset.Rows, dataset.Columns, dataset.SamplesPerPixel))
    for frame in generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1)):
        if not re.search(rb"(?s)\xff[\xc0-\xc3\xf7]..[\x02-\x10]" + size, frame):
            raise ValueError("its compressed pixels do not have the size that its header gives")

    bare = pydicom.Dataset()
    for keyword in (
        *("SamplesPerPixel", "PlanarConfiguration", "NumberOfFrames", "Rows", "Columns", "BitsAllocated"),
        *("BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
    ):
        if keyword in dataset:
            bare.add(dataset[keyword])
    bare.PhotometricInterpretation = dataset.PhotometricInterpretation if bare.SamplesPerPixel == 3 else "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with TemporaryDirectory() as folder:
        bare.save_as(copy := Path(folder) / "pixels.dcm", enforce_file_format=True)
        return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(copy, imageIO="GDCMImageIO")))
