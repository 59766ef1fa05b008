import numpy as np
import pytest

from slicewise.errors import InputError
from slicewise.imaging.scan import Scan
from slicewise.imaging.whitestripe import stripe_statistics, whitestripe
from tests.imaging.tissue_phantom import AIR, TUMOUR, WHITE, imaged, tissues


def test_the_stripe_is_the_tenth_of_the_tissue_around_the_white_peak():
    labels = tissues()
    scan = imaged(labels)
    mean, deviation = stripe_statistics(scan)
    assert mean == pytest.approx(550, abs=3)
    # Values spread evenly over a stripe reach the root of 3 deviations either way.
    inside = np.abs(whitestripe(scan).voxels[labels != AIR]) < np.sqrt(3)
    assert 0.05 < inside.mean() < 0.12
    np.testing.assert_allclose(whitestripe(scan).voxels, (scan.voxels - mean) / deviation, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("enhancement", [700, 950, 2000])
def test_the_peak_holds_with_a_large_enhancing_tumour_and_a_few_very_bright_voxels(enhancement):
    labels = tissues(tumour_radius=0.38)
    assert np.mean(labels[labels != AIR] == TUMOUR) > 0.1
    scan = imaged(labels, tumour=enhancement)
    scan.voxels[28:32, 20:24, 24] = 1e6
    mean, deviation = stripe_statistics(scan, "t1ce")
    assert mean == pytest.approx(550, abs=4)
    assert deviation == pytest.approx(stripe_statistics(imaged(tissues()))[1], rel=0.35)


def test_on_t1_white_matter_need_not_be_the_tallest_peak():
    labels = tissues()
    labels[(labels == WHITE) & (np.random.default_rng(0).random(labels.shape) < 0.45)] = WHITE - 1
    assert stripe_statistics(imaged(labels), "T1")[0] == pytest.approx(550, abs=4)
    assert stripe_statistics(imaged(labels), "flair")[0] == pytest.approx(400, abs=4)


def test_on_t2_white_matter_is_the_dark_peak():
    assert stripe_statistics(imaged(tissues(), fluid=1200, grey=600, white=420), "t2")[0] == pytest.approx(420, abs=4)


def test_the_scanners_gain_does_not_count():
    scan = imaged(tissues())
    scaled = Scan(scan.voxels / 700, scan.affine)
    np.testing.assert_allclose(whitestripe(scaled).voxels, whitestripe(scan).voxels, rtol=1e-3, atol=0.05)


def test_a_stripe_narrower_than_a_grey_level_has_a_spread():
    scan = imaged(tissues())
    mean, deviation = stripe_statistics(Scan((scan.voxels / 10).round().astype(np.uint8), scan.affine))
    assert mean == pytest.approx(55, abs=0.5)
    assert deviation == pytest.approx(stripe_statistics(scan)[1] / 10, rel=0.3)


def test_a_blank_scan_is_refused():
    with pytest.raises(InputError, match="blank"):
        whitestripe(Scan(np.zeros((8, 8, 8)), np.eye(4)))
