"""IBSI's definitions, written out voxel by voxel and with no thought for speed."""

from collections import Counter
from itertools import product

import numpy as np
from scipy import ndimage, stats
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes, mesh_surface_area

DIRECTIONS = [np.array(step) for step in product((-1, 0, 1), repeat=3) if step < (0, 0, 0)]


def features(voxels, mask, spacing, bins):
    values = voxels[mask].astype(float)
    levels = np.minimum(np.floor(bins * (values - values.min()) / np.ptp(values)) + 1, bins).astype(int)
    grey = dict(zip(map(tuple, np.argwhere(mask).tolist()), levels.tolist(), strict=True))
    directions = [step for step in DIRECTIONS if all(n > 1 or not s for s, n in zip(step, mask.shape, strict=True))]
    found = named("histogram_{}", histogram(values, levels)) | named("shape_{}", shape(mask, spacing))
    found |= averaged("glrlm_{}", [runs(grey, step) for step in directions]) | named("glszm_{}", zones(grey, mask))
    for distance in (1, 2, 3):
        found |= averaged(f"glcm_{{}}_d{distance}", [pairs(grey, step * distance, bins) for step in directions])
        found |= named(f"ngtdm_{{}}_d{distance}", neighbourhoods(grey, distance))
    return found


def named(pattern, values):
    return {pattern.format(name): value for name, value in values.items()}


def averaged(pattern, by_direction):
    by_direction = list(filter(None, by_direction))
    return {
        f"{pattern.format(name)}_{word}": summary([values[name] for values in by_direction])
        for name in by_direction[0]
        for word, summary in (("mean", np.mean), ("sd", np.std))
    }


def moved(place, step):
    return place[0] + step[0], place[1] + step[1], place[2] + step[2]


def bits(shares):
    return stats.entropy(np.ravel(shares), base=2)


def histogram(values, levels):
    shares = np.bincount(levels) / len(levels)
    return {
        "energy": (values**2).sum(),
        "entropy": bits(shares),
        "kurtosis": stats.kurtosis(values),
        "maximum": values.max(),
        "mean": values.mean(),
        "mean_absolute_deviation": np.abs(values - values.mean()).mean(),
        "median": np.median(values),
        "minimum": values.min(),
        "range": np.ptp(values),
        "root_mean_square": np.sqrt((values**2).mean()),
        "skewness": stats.skew(values),
        "standard_deviation": values.std(),
        "uniformity": (shares**2).sum(),
        "variance": values.var(),
    }


def shape(mask, spacing):
    vertices, faces, _, _ = marching_cubes(1.0 - np.pad(mask.T, 1), 0.5, method="lorensen")
    vertices = vertices.astype(float) * spacing[::-1]
    area, volume = mesh_surface_area(vertices, faces), abs(np.linalg.det(vertices[faces]).sum()) / 6
    sphere = (36 * np.pi * volume**2) ** (1 / 3)
    return {
        "compactness_1": volume / np.sqrt(np.pi * area**3),
        "compactness_2": (sphere / area) ** 3,
        "maximum_diameter": pdist(vertices).max(),
        "spherical_disproportion": area / sphere,
        "sphericity": sphere / area,
        "surface_area": area,
        "surface_to_volume": area / volume,
        "volume": volume,
    }


def pairs(grey, step, bins):
    p, step = np.zeros((bins, bins)), step.tolist()
    for place, level in grey.items():
        if other := grey.get(moved(place, step)):
            p[level - 1, other - 1] += 1
            p[other - 1, level - 1] += 1
    if not p.any():
        return None
    p /= p.sum()
    i, j = np.indices(p.shape) + 1
    gap, mean, independent = np.abs(i - j), (i * p).sum(), np.outer(p.sum(1), p.sum(0))
    variance = ((i - mean) ** 2 * p).sum()
    hxy1 = -(p[p > 0] * np.log2(independent[p > 0])).sum()
    return {
        "joint_maximum": p.max(),
        "joint_variance": variance,
        "joint_entropy": bits(p),
        "difference_variance": ((gap - (gap * p).sum()) ** 2 * p).sum(),
        "difference_entropy": bits(np.bincount(gap.ravel(), p.ravel())),
        "sum_average": ((i + j) * p).sum(),
        "sum_variance": ((i + j - ((i + j) * p).sum()) ** 2 * p).sum(),
        "sum_entropy": bits(np.bincount((i + j).ravel(), p.ravel())),
        "angular_second_moment": (p**2).sum(),
        "contrast": (gap**2 * p).sum(),
        "dissimilarity": (gap * p).sum(),
        "inverse_difference": (p / (1 + gap)).sum(),
        "normalised_inverse_difference": (p / (1 + gap / bins)).sum(),
        "inverse_difference_moment": (p / (1 + gap**2)).sum(),
        "normalised_inverse_difference_moment": (p / (1 + gap**2 / bins**2)).sum(),
        "inverse_variance": (p[gap > 0] / gap[gap > 0] ** 2).sum(),
        "correlation": ((i - mean) * (j - mean) * p).sum() / variance if variance else 1,
        "autocorrelation": (i * j * p).sum(),
        "cluster_tendency": ((i + j - 2 * mean) ** 2 * p).sum(),
        "cluster_shade": ((i + j - 2 * mean) ** 3 * p).sum(),
        "cluster_prominence": ((i + j - 2 * mean) ** 4 * p).sum(),
        "information_correlation_1": (bits(p) - hxy1) / bits(p.sum(1)) if variance else 0,
        "information_correlation_2": np.sqrt(max(0, 1 - np.exp(-2 * (bits(independent) - bits(p))))),
    }


def runs(grey, step):
    found, step, back = [], step.tolist(), (-step).tolist()
    for place, level in grey.items():
        if grey.get(moved(place, back)) != level:
            length = 1
            while grey.get(place := moved(place, step)) == level:
                length += 1
            found.append((level, length))
    return groups(found, "short", "long", "run", "length")


def zones(grey, mask):
    levels, found = np.zeros(mask.shape, int), []
    levels[mask] = list(grey.values())
    for level in set(grey.values()):
        labels, _ = ndimage.label(levels == level, np.ones((3, 3, 3)))
        found += [(level, size) for size in np.bincount(labels.ravel())[1:]]
    variances = dict(zip(("grey_level_variance", "zone_size_variance"), np.var(found, axis=0), strict=True))
    return groups(found, "small", "large", "zone", "size") | variances


def groups(found, small, large, thing, size):
    i, j = np.array(found, float).T
    return {
        f"{small}_{thing}_emphasis": np.mean(1 / j**2),
        f"{large}_{thing}_emphasis": np.mean(j**2),
        f"low_grey_level_{thing}_emphasis": np.mean(1 / i**2),
        f"high_grey_level_{thing}_emphasis": np.mean(i**2),
        f"{small}_{thing}_low_grey_level_emphasis": np.mean(1 / (i * j) ** 2),
        f"{small}_{thing}_high_grey_level_emphasis": np.mean((i / j) ** 2),
        f"{large}_{thing}_low_grey_level_emphasis": np.mean((j / i) ** 2),
        f"{large}_{thing}_high_grey_level_emphasis": np.mean((i * j) ** 2),
        "grey_level_non_uniformity": sum(count**2 for count in Counter(i).values()) / len(found),
        f"{thing}_{size}_non_uniformity": sum(count**2 for count in Counter(j).values()) / len(found),
        f"{thing}_percentage": len(found) / j.sum(),
    }


def neighbourhoods(grey, distance):
    places, levels = np.array(list(grey)), np.array(list(grey.values()))
    n, s = Counter(), Counter()
    for place, level in grey.items():
        apart = np.abs(places - place).max(axis=1)
        if len(around := levels[(apart > 0) & (apart <= distance)]):
            n[level] += 1
            s[level] += abs(level - around.mean())
    total = n.total()
    p, both = {i: n[i] / total for i in n}, list(product(n, n))
    weighted = sum(p[i] * s[i] for i in n)
    return {
        "coarseness": 1 / weighted,
        "contrast": sum(p[i] * p[j] * (i - j) ** 2 for i, j in both) / (len(both) - len(n)) * s.total() / total,
        "busyness": weighted / sum(abs(i * p[i] - j * p[j]) for i, j in both),
        "complexity": sum(abs(i - j) * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j]) for i, j in both) / total,
    }
