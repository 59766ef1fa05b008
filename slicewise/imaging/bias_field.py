"""N4 bias field correction (Tustison et al. 2010).

N4 alternates two steps on log intensities: sharpen their histogram, then fit a B-spline to what the sharpening
removed. Its samples lie on a grid here, so the fit separates into one small matrix product an axis.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slicewise.imaging.head_sample import HeadSample, sample_head
from slicewise.imaging.orientation import canonical
from slicewise.imaging.scan import Scan

SAMPLES = 50_000
MIN_TISSUE_SAMPLES = 64
# The spline covers a cube this much wider than the head: 240 mm for a brain, whatever the field of view.
DOMAIN = 1.4
# The cube is cut into this many spans at each level. The last level could follow a large tumour and erase its contrast,
# as ITK's 8 spans do, so it is used only when the tumour is known and left out.
SPANS = (1, 3, 6)
# N4's steps are small and alike, and ITK's 50 a level stop short of the answer. Momentum gets there.
MOMENTUM = 0.85
ITERATIONS = 150
CONVERGED = 0.0003
# The histogram's settings are ITK's defaults.
BINS = 200
FFT_LENGTH = 512
FIELD_FWHM = 0.15
WIENER_NOISE = 0.01


def correct_bias(scan: Scan, lesion: np.ndarray | None = None) -> Scan:
    """Divide out the smooth field that the coils lay over a scan.

    The result is float32, on the same grid, and its tissue has the same geometric mean. A scan with next to no tissue
    keeps its values.

    Args:
        scan: With or without the skull.
        lesion: (X, Y, Z), non-zero in a segmented tumour. The field is carried across it from the tissue around.
    """
    corrected = Scan(scan.voxels.astype(np.float32), scan.affine, scan.has_geometry)
    head = sample_head(scan, SAMPLES)
    if lesion is not None:
        marked = canonical(Scan(lesion, scan.affine)).voxels[np.ix_(*head.indices)]
        head = replace(head, tissue=head.tissue & (marked == 0))
    if np.count_nonzero(head.tissue) < MIN_TISSUE_SAMPLES:
        return corrected
    upright = canonical(corrected)  # a view, so that writing to it fills `corrected`
    voxels = upright.voxels
    log_field = _log_field(head, upright.spacing, SPANS[:-1] if lesion is None else SPANS)
    # Transposed, so that the field comes out in the memory order of a NIfTI file.
    stretches = [_interpolation(known, length) for known, length in zip(head.indices, voxels.shape, strict=True)]
    gain = _along_axes(-log_field.T.astype(np.float32), stretches[::-1]).T
    np.exp(gain, out=gain)
    if head.zero:
        np.copyto(voxels, head.zero + (voxels - head.zero) * gain, where=voxels != 0)
    else:
        voxels *= gain
    return corrected


def _log_field(head: HeadSample, spacing: np.ndarray, levels: Sequence[int]) -> np.ndarray:
    """The logarithm of the field at every sample, with a mean of zero over the tissue."""
    offsets = [(index - index.mean()) * step for index, step in zip(head.indices, spacing.round(3), strict=True)]
    side = DOMAIN * max(np.ptp(offset) for offset in offsets)
    inside = np.flatnonzero(head.tissue)
    logs = np.log(head.values.ravel()[inside] - head.zero)
    field, residual = np.zeros(head.values.shape), np.zeros(head.values.shape)
    for spans in levels:
        bases = [_cubic_basis(offset / side + 0.5, spans) for offset in offsets]
        # Lee, Wolberg and Shin's approximation: each sample proposes the smallest coefficients that would reproduce
        # it, and a control point averages its proposals by squared weight.
        proposals = [(basis**3 / (basis**2).sum(axis=1, keepdims=True)).T for basis in bases]
        weights = _along_axes(head.tissue.astype(np.float64), [basis.T**2 for basis in bases])
        weights[weights == 0] = np.inf
        step = np.zeros(weights.shape)
        for _ in range(ITERATIONS):
            residual.ravel()[inside] = logs - _sharpened(logs)
            step = MOMENTUM * step + _along_axes(residual, proposals) / weights
            update = _along_axes(step, bases)
            field += update
            change = update.ravel()[inside]
            logs -= change
            if change.std() < CONVERGED:
                break
    return field - field.ravel()[inside].mean()


def _sharpened(logs: np.ndarray) -> np.ndarray:
    """What each log intensity is expected to have been, before a Gaussian-distributed field blurred the histogram."""
    low = logs.min()
    width = (logs.max() - low) / (BINS - 1)
    if width < 1e-9:
        return logs
    margin = (FFT_LENGTH - BINS) // 2
    position = (logs - low) / width + margin
    below = position.astype(np.intp)
    fraction = position - below
    passed_on = np.bincount(below, fraction, FFT_LENGTH)
    histogram = np.bincount(below, minlength=FFT_LENGTH) - passed_on
    histogram[1:] += passed_on[:-1]

    bins = np.arange(FFT_LENGTH)
    gaussian = 0.5 ** ((2 * np.minimum(bins, FFT_LENGTH - bins) * width / FIELD_FWHM) ** 2)
    blur = np.fft.rfft(gaussian / gaussian.sum()).real
    sharp = np.fft.irfft(np.fft.rfft(histogram) * blur / (blur**2 + WIENER_NOISE)).clip(min=0)
    moment, mass = np.fft.irfft(np.fft.rfft([sharp * bins, sharp]) * blur)
    expected = low + width * (np.divide(moment, mass, out=bins.astype(np.float64), where=mass > 1e-9) - margin)
    return np.asarray(expected[below] + fraction * np.diff(expected)[below])


def _cubic_basis(positions: np.ndarray, spans: int) -> np.ndarray:
    """(positions, spans + 3): the uniform cubic B-splines over [0, 1]."""
    distance = np.abs(positions[:, None] * spans - np.arange(-1, spans + 2))
    return np.asarray(((2 - distance).clip(min=0) ** 3 - 4 * (1 - distance).clip(min=0) ** 3) / 6)


def _interpolation(known: np.ndarray, length: int) -> np.ndarray:
    """(length, known): linear interpolation, level beyond the ends so that the field stays tame outside the head."""
    return np.stack([np.interp(np.arange(length), known, unit) for unit in np.eye(len(known))], 1, dtype=np.float32)


def _along_axes(array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each of an array's three axes by its own (new length, old length) matrix."""
    for matrix in matrices:
        # Each product consumes the first axis and appends the new one, so three of them restore the order.
        array = (array.reshape(len(array), -1).T @ matrix.T).reshape(*array.shape[1:], -1)
    return array
