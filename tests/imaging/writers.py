"""A small asymmetric head, and ways to store it that share no code with the readers."""

from copy import deepcopy

import h5py
import nibabel as nib
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from scipy.spatial.transform import Rotation

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def head(shape=(34, 40, 7)):
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    inside = x**2 + y**2 + (z / 2) ** 2 < 0.7
    texture = np.random.default_rng(0).integers(0, 60, shape)
    return (inside * (500 + 200 * x + 100 * y + 50 * z + texture)).astype(np.int16)


def placed(spacing=(1, 1, 1), degrees=(0, 0, 0), origin=(0, 0, 0)):
    rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return nib.affines.from_matvec(rotation * spacing, origin)


VOXELS, AFFINE = head(), placed((0.9, 1.1, 4), (8, -5, 12), (-15, -30, 7))


def reoriented(voxels, affine, codes):
    image = nib.Nifti1Image(voxels, affine)
    change = nib.orientations.ornt_transform(nib.io_orientation(affine), nib.orientations.axcodes2ornt(codes))
    image = image.as_reoriented(change)
    return np.asarray(image.dataobj), image.affine


def nifti(path, voxels=VOXELS, affine=AFFINE, *, forms=None, kind=nib.Nifti1Image, header=None, dtype=None):
    image = kind(voxels, affine, header, dtype=dtype or voxels.dtype)
    if forms:
        for form, setter in zip(forms, (image.set_qform, image.set_sform), strict=True):
            setter(form, code=0 if form is None else 1)
    nib.save(image, path)
    return path


def itk(path, voxels=VOXELS, affine=AFFINE, *, compress=False):
    lps = FLIP @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(spacing)
    image.SetDirection((lps[:3, :3] / spacing).ravel())
    image.SetOrigin(lps[:3, 3])
    sitk.WriteImage(image, path, useCompression=compress)
    return path


def matlab(path, picture, mask, label=2, patient="MR0402"):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cjdata/image"], file["cjdata/tumorMask"] = picture.T, mask.T
        file["cjdata/label"] = [[float(label)]]
        file["cjdata/PID"] = np.array([[ord(letter)] for letter in patient], np.uint16)
    return path


def dataset(**tags):
    result = pydicom.Dataset()
    result.update(tags)
    return result


def dicom_slices(voxels=VOXELS, affine=AFFINE, **tags):
    """One classic dataset a slice. Instance numbers are shuffled, so that only positions give the order."""
    lps = FLIP @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    tags = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 1, "Modality": "MR", **tags}
    slices = []
    for index, number in enumerate(np.random.default_rng(1).permutation(voxels.shape[2])):
        one = dataset(
            SOPClassUID=uid.MRImageStorage,
            InstanceNumber=int(number),
            ImageType=["ORIGINAL", "PRIMARY", "M"],
            ImagePositionPatient=(lps @ [0, 0, index, 1])[:3].round(5).tolist(),
            ImageOrientationPatient=(lps[:3, :2] / spacing[:2]).T.ravel().round(7).tolist(),
            PixelSpacing=spacing[1::-1].round(6).tolist(),
            SliceThickness=3,
        )
        one.set_pixel_data(np.ascontiguousarray(voxels[:, :, index].T), "MONOCHROME2", 16)
        one.update(tags)
        slices.append(one)
    return slices


def enhanced(slices):
    """The slices as the frames of one enhanced MR file, out of order."""
    slices = slices[1::2] + slices[::2]
    whole = deepcopy(slices[0])
    whole.SOPClassUID = uid.EnhancedMRImageStorage
    whole.set_pixel_data(np.stack([one.pixel_array for one in slices]), "MONOCHROME2", 16)
    whole.SharedFunctionalGroupsSequence = [
        dataset(
            PlaneOrientationSequence=[dataset(ImageOrientationPatient=whole.ImageOrientationPatient)],
            PixelMeasuresSequence=[dataset(PixelSpacing=whole.PixelSpacing, SliceThickness=3)],
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        dataset(PlanePositionSequence=[dataset(ImagePositionPatient=one.ImagePositionPatient)]) for one in slices
    ]
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing, whole.SliceThickness
    return whole


def compressed(one, syntax, scratch):
    """pydicom encodes RLE, and GDCM the JPEG kinds."""
    if syntax == uid.RLELossless:
        one.compress(syntax)
    elif syntax in (uid.JPEGLosslessSV1, uid.JPEG2000Lossless):
        frames, file, codec = [], scratch / "encoded.dcm", "JPEG2000" if "2000" in syntax.name else "JPEG"
        for plane in one.pixel_array.reshape(-1, one.Rows, one.Columns):
            sitk.WriteImage(sitk.GetImageFromArray(plane), file, useCompression=True, compressor=codec)
            encoded = pydicom.dcmread(file)
            assert encoded.file_meta.TransferSyntaxUID == syntax
            frames += generate_frames(encoded.PixelData, number_of_frames=1)
        file.unlink()
        one.add(pydicom.DataElement("PixelData", "OB", encapsulate(frames), is_undefined_length=True))
    one.file_meta.TransferSyntaxUID = syntax
    return one


def save_dicom(folder, slices, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for one in slices:
        one.save_as(folder / f"{prefix}{one.InstanceNumber}", enforce_file_format=True)
    return folder
