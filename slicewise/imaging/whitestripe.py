"""WhiteStripe normalisation (Shinohara et al. 2014): z-scores against normal-appearing white matter."""

import numpy as np

from slicewise.errors import InputError
from slicewise.imaging.head_sample import HeadSample, sample_head
from slicewise.imaging.scan import Scan

SAMPLES = 500_000
BINS = 2048
# The stripe holds this share of the tissue on either side of the peak.
HALF_STRIPE = 0.05
# White matter is sought within this share of the head's radius, clear of scalp, skull and neck.
CENTRE = 0.8
# On T1, at least this share of all tissue is brighter than its peak, which is at least this tall beside the others.
MIN_BRIGHTER = 0.12
MIN_HEIGHT = 0.4


def whitestripe(scan: Scan, modality: str = "t1") -> Scan:
    """Express a scan, as float32, in standard deviations of its white stripe from that stripe's mean.

    Args:
        scan: With or without the skull, and best corrected for bias first.
        modality: Decides which peak of the histogram is white matter: the brightest large one if the name begins with
            "t1", else the tallest.
    """
    mean, deviation = stripe_statistics(scan, modality)
    voxels = np.subtract(scan.voxels, mean, dtype=np.float32)
    voxels /= deviation
    return Scan(voxels, scan.affine, scan.has_geometry)


def stripe_statistics(scan: Scan, modality: str = "t1") -> tuple[float, float]:
    """The mean and standard deviation of the white stripe, in the scan's own units.

    Both are read off a smoothed histogram, so that a stripe narrower than one grey level of an 8-bit scan has a spread.
    """
    head = sample_head(scan, SAMPLES)
    tissue = head.values[head.tissue]
    if not len(tissue):
        raise InputError("The scan is blank, so WhiteStripe finds no white matter. Check that it was exported whole.")
    central = head.values[head.tissue & _centre(head)]
    levels, density = _density(central if len(central) > len(tissue) / 10 else tissue)
    peak = int(density.argmax())
    if modality.lower().startswith("t1"):
        # Enhancing tumour and fat are brighter still, but they make up only the top of the histogram.
        summit = (density > np.roll(density, 1)) & (density >= np.roll(density, -1))
        heights = density * (summit & (levels <= np.quantile(tissue, 1 - MIN_BRIGHTER)))
        peak = max(np.flatnonzero(heights > MIN_HEIGHT * heights.max()).tolist(), default=peak)
    quantiles = np.cumsum(density) - density / 2
    stripe = np.interp(quantiles[peak] + np.linspace(-HALF_STRIPE, HALF_STRIPE, 201), quantiles, levels)
    return float(stripe.mean()), float(stripe.std())


def _centre(head: HeadSample) -> np.ndarray:
    """Which samples lie in the ellipsoid at the middle of the head's box."""
    x, y, z = np.ix_(*((2 * np.arange(length) + 1) / length - 1 for length in head.values.shape))
    return np.asarray(x**2 + y**2 + z**2 <= CENTRE**2)


def _density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel density estimate: (BINS,) intensities, and the share of the values at each."""
    values = np.sort(values)
    lower, upper = values[len(values) // 4], values[3 * len(values) // 4]
    gaps = np.diff(np.unique(values))
    # Silverman's rule, but no finer than the grey levels or the bins can show.
    silverman = 0.9 * (upper - lower) / 1.34 * len(values) ** -0.2
    grey_level = gaps.min() if len(gaps) > 16 else 0.0
    bandwidth = max(silverman, 0.7 * grey_level, (np.ptp(values) or abs(upper)) / 500)
    counts, edges = np.histogram(values, BINS, (values[0] - 4 * bandwidth, values[-1] + 4 * bandwidth))
    width = edges[1] - edges[0]
    reach = min(int(4 * bandwidth / width), BINS // 2 - 1)
    density = np.convolve(counts, np.exp(-0.5 * (np.arange(-reach, reach + 1) * width / bandwidth) ** 2), "same")
    return edges[:-1] + width / 2, density / density.sum()
