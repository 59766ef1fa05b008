from collections import Counter

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from slicewise.errors import InputError
from slicewise.radiomics import region_features
from tests.radiomics import brute_force

CUBE = np.ones((4, 4, 4))


def blobs(seed, shape, smoothness, filled):
    rng = np.random.default_rng(seed)
    voxels, outline = (gaussian_filter(rng.normal(size=shape), smoothness) for _ in range(2))
    return 100 * voxels, outline <= np.quantile(outline, filled)


@pytest.mark.parametrize(
    ("shape", "smoothness", "filled", "bins"),
    [
        pytest.param((7, 8, 6), 0, 0.7, 8, id="noise with holes"),
        pytest.param((12, 9, 10), 0, 0.06, 5, id="isolated voxels"),
        pytest.param((16, 13, 12), 1.5, 0.6, 12, id="smooth and larger than a block"),
        pytest.param((11, 12, 10), 0, 1, 9, id="tangled zones"),
        pytest.param((40, 4, 3), 3, 1, 2, id="long runs and directions with no pair"),
        pytest.param((6, 6, 6), 1, 0.8, 256, id="most bins empty"),
        pytest.param((15, 14, 1), 1, 0.7, 6, id="axial slice"),
        pytest.param((1, 12, 13), 1, 0.7, 6, id="sagittal slice"),
    ],
)
def test_every_feature_matches_brute_force(shape, smoothness, filled, bins):
    voxels, mask = blobs(sum(shape), shape, smoothness, filled)
    spacing = np.random.default_rng(bins).uniform(0.4, 5, 3)
    expected = brute_force.features(voxels, mask, spacing, bins)
    assert region_features(voxels, mask, spacing, bins=bins) == pytest.approx(expected, rel=1e-8, abs=1e-9)


def test_families_have_the_papers_sizes():
    families = Counter(name.split("_")[0] for name in region_features(CUBE, CUBE))
    assert families == {"histogram": 14, "shape": 8, "glcm": 138, "glrlm": 22, "ngtdm": 12, "glszm": 13}


def test_an_absent_region_is_all_zeros_under_the_same_names():
    absent = region_features(CUBE, 0 * CUBE)
    assert list(absent.items()) == [(name, 0) for name in region_features(CUBE, CUBE)]


def test_one_voxel_is_an_octahedron_with_no_texture():
    mask = 0 * CUBE
    mask[0, 3, 1] = 1
    features = region_features(7 * CUBE, mask, (1, 2, 3))
    assert features["shape_volume"] == pytest.approx(1)
    assert features["shape_maximum_diameter"] == 3
    assert (features["histogram_median"], features["histogram_kurtosis"]) == (7, 0)
    assert features["glrlm_run_percentage_mean"] == features["glszm_zone_percentage"] == 1
    assert not any(value for name, value in features.items() if name.startswith(("glcm", "ngtdm")))


def test_a_constant_region_takes_the_conventional_values():
    features = region_features(0.1 * CUBE, CUBE)
    assert features["histogram_variance"] == features["histogram_skewness"] == features["glcm_contrast_d1_mean"] == 0
    assert features["glcm_correlation_d1_mean"] == 1
    assert features["ngtdm_coarseness_d1"] == 1e6
    assert features["glszm_large_zone_emphasis"] == 64**2


def test_tiny_regions_are_finite():
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(1, 5, 3)
        features = region_features(rng.integers(-1, 2, shape), rng.random(shape) < rng.random(), bins=3)
        assert len(features) == 207
        assert np.isfinite(list(features.values())).all()


def test_neither_surroundings_nor_memory_order_nor_type_count():
    voxels, mask = blobs(0, (9, 8, 7), 1, 0.5)
    voxels = voxels.round()
    padded = np.asfortranarray(np.pad(voxels, 5, constant_values=999), np.int16)
    padded.flags.writeable = False
    assert region_features(padded, 255 * np.pad(mask, 5)) == region_features(voxels, mask)


def test_a_ball_of_thick_slices_has_its_size_in_millimetres():
    x, y, z = np.ogrid[-30:30:0.5, -30:30:1, -30:30:3]
    ball = x**2 + y**2 + z**2 <= 25**2
    features = region_features(ball, ball, (0.5, 1, 3), distances=[1])
    assert features["shape_volume"] == pytest.approx(4 / 3 * np.pi * 25**3, rel=0.01)
    assert 50 <= features["shape_maximum_diameter"] <= 53


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask": CUBE[:2]}, "shape"),
        ({"voxels": CUBE * np.nan}, "NaN"),
        ({"spacing": (1, 0, 1)}, "spacing"),
        ({"bins": 1}, "bins"),
        ({"bins": 257}, "bins"),
        ({"distances": [0]}, "distances"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        region_features(**{"voxels": CUBE, "mask": CUBE} | arguments)
