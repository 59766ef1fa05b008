"""A brain whose tissues and bias field are known exactly."""

import numpy as np
from scipy.ndimage import gaussian_filter

from slicewise.imaging.scan import Scan

AIR, FLUID, GREY, WHITE, TUMOUR = range(5)
SHAPE = (60, 64, 48)
X, Y, Z = np.ix_(*(np.linspace(-1, 1, length) for length in SHAPE))


def tissues(seed=0, tumour_radius=0.0):
    folds = gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1.5)
    radius = np.sqrt((X / 0.7) ** 2 + (Y / 0.85) ** 2 + (Z / 0.85) ** 2)
    labels = np.where(folds / folds.std() > 3 * (radius - 0.72), WHITE, GREY)
    labels[(radius < 0.2) | (folds / folds.std() < -1.6)] = FLUID
    labels[tumour_radius**2 > (X - 0.3) ** 2 + (Y - 0.2) ** 2 + Z**2] = TUMOUR
    labels[radius > 1] = AIR
    return labels


def imaged(labels, *, fluid=150, grey=400, white=550, tumour=950, noise=15, field=1.0):
    voxels = np.array([0, fluid, grey, white, tumour])[labels] * field
    voxels += np.random.default_rng(1).normal(0, noise, SHAPE) * (labels != AIR)
    return Scan(voxels.astype(np.float32), np.diag([3.5, 3.5, 3.5, 1]))


def coil_field(seed=0):
    """A slope, a wave and the glow of a nearby coil, none of which is a spline."""
    a, b, c, phase = np.random.default_rng(seed).uniform(-1, 1, 4)
    glow = np.exp(-((X - a) ** 2 + (Y + 1) ** 2 + (Z - b) ** 2))
    return np.exp(0.2 * c * X + 0.15 * np.sin(2 * Z + 3 * phase) + 0.5 * glow)
