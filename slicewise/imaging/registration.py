"""Undo the movement of a head between two scans of one examination."""

from contextlib import suppress

import numpy as np
import SimpleITK as sitk

from slicewise.errors import InputError
from slicewise.imaging.foreground import foreground_box, intensity_range, tissue_mask
from slicewise.imaging.orientation import canonical
from slicewise.imaging.resampling import resample
from slicewise.imaging.scan import Scan
from slicewise.imaging.slicing import cropped

COARSE_MM, MIDDLE_MM, FINE_MM = 8.0, 4.0, 2.0
SAMPLES = {COARSE_MM: 5_000, MIDDLE_MM: 10_000, FINE_MM: 20_000}
BINS = 32
MIN_SLICES = 4


def align(scan: Scan, onto: Scan) -> Scan:
    """The scan moved rigidly onto the anatomy of `onto`, and on its grid. The two may differ in contrast.

    Raises:
        InputError: One of the two is a single slice, or has no geometry.
    """
    return resample(Scan(scan.voxels, rigid_motion(scan, onto) @ scan.affine), onto)


def rigid_motion(scan: Scan, onto: Scan) -> np.ndarray:
    """The (4, 4) rotation and shift of world space that lays `scan` on `onto`, by Mattes mutual information."""
    if not all(each.has_geometry and min(each.voxels.shape) >= MIN_SLICES for each in (scan, onto)):
        raise InputError(
            f"Only volumes with geometry and at least {MIN_SLICES} slices can be aligned, and these are pictures or "
            "single slices. Set --data.align false."
        )
    moving, fixed = _pyramid(scan, crop=False), _pyramid(onto, crop=True)
    centre = _centre_of_tissue(fixed[COARSE_MM])
    as_stored = sitk.Euler3DTransform(centre.tolist())
    # Headers are the better start for a slab, and the centres for a patient who left the table in between.
    centred = sitk.Euler3DTransform(centre.tolist(), 0, 0, 0, (_centre_of_tissue(moving[COARSE_MM]) - centre).tolist())
    rough = [_refined(start, moving, fixed, COARSE_MM, MIDDLE_MM) for start in (as_stored, centred)]
    best = max(rough, key=lambda motion: _agreement(motion, moving[MIDDLE_MM], fixed[MIDDLE_MM]))
    fine = _refined(best, moving, fixed, FINE_MM)
    best = max(as_stored, fine, key=lambda motion: _agreement(motion, moving[FINE_MM], fixed[FINE_MM]))

    # ITK's transforms lead from the fixed image to the moving one.
    backwards = np.eye(4)
    backwards[:3, :3] = np.reshape(best.GetMatrix(), (3, 3))
    backwards[:3, 3] = best.TransformPoint((0, 0, 0))
    return np.linalg.inv(backwards)


def _pyramid(scan: Scan, *, crop: bool) -> dict[float, sitk.Image]:
    """The scan in [0, 1] and RAS+ millimetres, averaged down to about each voxel size, however it was stored."""
    scan = canonical(scan)
    low, high = intensity_range(scan.voxels)
    if crop:
        # A margin keeps the outline of the head, the clearest edge that there is.
        margins = np.ceil(COARSE_MM / scan.spacing).astype(int) + MIN_SLICES // 2
        sides = zip(foreground_box(scan.voxels, (low, high)), margins, strict=True)
        x, y, z = (slice(max(side.start - margin, 0), side.stop + margin) for side, margin in sides)
        scan = cropped(scan, (x, y, z))
    voxels = np.subtract(scan.voxels.T, low, dtype=np.float32, order="C")
    voxels /= high - low
    image = sitk.GetImageFromArray(voxels.clip(0, 1, out=voxels))
    image.SetSpacing(scan.spacing.tolist())
    image.SetDirection((scan.affine[:3, :3] / scan.spacing).ravel().tolist())
    image.SetOrigin(scan.affine[:3, 3].tolist())
    levels = {}
    for size in sorted(SAMPLES):
        factors = np.rint(size / np.array(image.GetSpacing())).clip(1, np.array(image.GetSize()) // MIN_SLICES)
        levels[size] = image = sitk.BinShrink(image, factors.astype(int).tolist())
    return levels


def _centre_of_tissue(image: sitk.Image) -> np.ndarray:
    voxels = sitk.GetArrayViewFromImage(image).T
    index = np.argwhere(tissue_mask(voxels, (0, float(voxels.max())))).mean(axis=0)
    return np.array(image.TransformContinuousIndexToPhysicalPoint(index.tolist()))


def _refined(
    start: sitk.Euler3DTransform, moving: dict[float, sitk.Image], fixed: dict[float, sitk.Image], *sizes: float
) -> sitk.Euler3DTransform:
    """Gradient descent at each voxel size in turn."""
    motion = sitk.Euler3DTransform(start)
    for size in sizes:
        method = sitk.ImageRegistrationMethod()
        # Threads add their sums in any order, and the result would differ from run to run.
        method.SetNumberOfThreads(1)
        method.SetNumberOfWorkUnits(1)
        method.SetMetricAsMattesMutualInformation(BINS)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1.0, SAMPLES[size] / fixed[size].GetNumberOfPixels()), seed=1)
        method.SetMetricUseFixedImageGradientFilter(False)
        method.SetMetricUseMovingImageGradientFilter(False)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            learningRate=size / 2,
            minStep=size / 100,
            numberOfIterations=100,
            relaxationFactor=0.8,
            gradientMagnitudeTolerance=1e-8,
        )
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetInitialTransform(motion, inPlace=True)
        # ITK gives up when the two hardly overlap. That start then loses to the other.
        with suppress(RuntimeError):
            method.Execute(fixed[size], moving[size])
    return motion


def _agreement(motion: sitk.Transform, moving: sitk.Image, fixed: sitk.Image) -> float:
    """Mutual information over all of `fixed`. ITK's covers only the overlap, so it cannot compare two starts."""
    moved = sitk.Resample(moving, fixed, motion)
    first, second = ((sitk.GetArrayFromImage(image).ravel() * (BINS - 1)).astype(int) for image in (moved, fixed))
    joint = np.bincount(first * BINS + second, minlength=BINS**2).reshape(BINS, BINS) / first.size
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return float(joint[joint > 0] @ np.log(joint[joint > 0] / independent[joint > 0]))
