"""python -m benchmarks.radiomics.agreement DATA --pyradiomics PYTHON --pictologics PYTHON

How far each family is from the peers', on the regions of three BraTS cases with no preprocessing.
"""

import re
import sys
from collections import defaultdict

import numpy as np
from scipy.ndimage import convolve

from benchmarks.radiomics.arguments import parser
from benchmarks.radiomics.cases import prepared_cases
from benchmarks.radiomics.sides import BINS, ask, tumour
from slicewise.radiomics import region_features

TOLERANCE = 1e-6
# PyRadiomics has a marching-cubes table of its own, which tells most on thin and speckled regions.
LOOSER = {("pyradiomics", "shape"): 0.05}

# Substitutions, in order, from our names to a peer's. Capitals and underscores do not count.
PYRADIOMICS = {
    "histogram_": "firstorder_",
    "root_mean_square": "root_mean_squared",
    "shape_volume": "shape_mesh_volume",
    "surface_to_volume": "surface_volume_ratio",
    "maximum_diameter": "maximum_3d_diameter",
    "joint_maximum": "maximum_probability",
    "joint_variance": "sum_squares",
    "sum_variance": "cluster_tendency",
    "angular_second_moment": "joint_energy",
    "dissimilarity": "difference_average",
    "normalised_inverse_difference_moment": "idmn",
    "normalised_inverse_difference": "idn",
    "inverse_difference_moment": "idm",
    "inverse_difference": "id",
    "information_correlation_": "imc",
    "(small|large)_zone": r"\1_area",
    "zone_size_variance": "zone_variance",
    "zone_size": "size_zone",
    "grey": "gray",
    "^(gl.*)_mean$": r"\1",
    "_d1$": "",
}
PICTOLOGICS = {
    "histogram_(entropy|uniformity)": r"levels_discretised_intensity_\1",
    "histogram_(mean|median|minimum|maximum|root_mean_square)$": r"intensity_\1_intensity",
    "histogram_": "intensity_intensity_",
    "levels_": "histogram_",
    "surface_to_volume": "surface_to_volume_ratio",
    "maximum_diameter": "maximum_3d_diameter",
    r"ngtdm_(\w+)_d(\d)": r"ngtdm\2_\1",
}


def differences(ours: dict[str, float], theirs: dict[str, float], renames: dict[str, str]) -> dict[str, float]:
    """The relative difference in each of our features that the peer has."""
    spelt = {name.lower().replace("_", ""): value for name, value in theirs.items()}
    found = {}
    for name, value in ours.items():
        renamed = name
        for pattern, replacement in renames.items():
            renamed = re.sub(pattern, replacement, renamed)
        if (peer := spelt.get(renamed.replace("_", ""))) is not None:
            found[name] = abs(value - peer) / (max(abs(value), abs(peer)) or 1)
    return found


def main() -> int:
    """Print the largest difference in each family, and fail if one is beyond its tolerance."""
    arguments = parser(__doc__).parse_args()
    with prepared_cases(arguments.data) as cases:
        peers = {
            side: ask(getattr(arguments, side), side, "features", cases)["features"]
            for side in ("pyradiomics", "pictologics")
        }
        ours, speckled = {}, set()
        for case in cases:
            voxels, masks = tumour(case)
            for name, mask in masks.items():
                ours[f"{case.name}/{name}"] = region_features(voxels, mask, bins=BINS)
                if (convolve(mask.astype(int), np.ones((3, 3, 3), int), mode="constant")[mask] == 1).any():
                    speckled.add(f"{case.name}/{name}")

    print("| Peer | Family | Features | Regions | Largest relative difference | In |\n" + "|---" * 6 + "|")
    agree = True
    for side, renames in (("pyradiomics", PYRADIOMICS), ("pictologics", PICTOLOGICS)):
        families = defaultdict(list)
        for region, features in ours.items():
            for name, difference in differences(features, peers[side][region], renames).items():
                # PyRadiomics counts a voxel that has no neighbour, which IBSI leaves out.
                if not (side == "pyradiomics" and name.startswith("ngtdm") and region in speckled):
                    families[name.split("_")[0]].append((difference, name, region))
        for family, found in families.items():
            (largest, name, _), (_, names, regions) = max(found), zip(*found, strict=True)
            agree &= all(each <= LOOSER.get((side, family), TOLERANCE) for each, _, _ in found)
            print(f"| {side} | {family} | {len(set(names))} | {len(set(regions))} | {largest:.1e} | {name} |")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
