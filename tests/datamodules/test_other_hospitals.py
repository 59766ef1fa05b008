import numpy as np
import pytest
import torch

from slicewise.datamodules.incidental import with_findings
from slicewise.datamodules.scanners import OtherHospital

ROWS, COLUMNS = np.ogrid[-1:1:120j, -1:1:100j]
REACH = np.hypot(ROWS, COLUMNS)
BRAIN, VENTRICLE = REACH < 0.8, np.hypot(ROWS / 0.3, COLUMNS / 0.08) < 1
SCALP = (REACH > 0.88) & (REACH < 0.96)


def head(modalities=1, slices=3):
    image = np.select([VENTRICLE, BRAIN, SCALP], [0.1, 0.35, 0.7])
    return torch.tensor(image).float().expand(slices, modalities, -1, -1).clone()


def findings(modalities, seed):
    brain = torch.tensor(BRAIN).expand(3, -1, -1)
    return with_findings(head(len(modalities)), brain, modalities, np.random.default_rng(seed)).numpy()


def test_findings_stay_in_the_brain_and_gather_about_the_ventricles():
    bright = np.mean([findings(["flair"], seed)[:, 0] > 0.42 for seed in range(12)], axis=(0, 1))
    beside = (np.hypot(ROWS / 0.4, COLUMNS / 0.18) < 1) & (np.hypot(ROWS / 0.36, COLUMNS / 0.14) > 1)
    assert bright[beside].mean() > 0.25 > 0.1 > bright[(REACH > 0.6) & BRAIN].mean()
    assert np.allclose(findings(["flair"], 0)[:, 0, REACH > 0.92], head()[:, 0, REACH > 0.92], atol=0.02)


@pytest.mark.parametrize("name", ["t1", "t1ce", "T1_post"])
def test_nothing_bright_is_painted_where_it_would_be_a_metastasis(name):
    painted = np.stack([findings(["flair", name], seed) for seed in range(4)])
    lesions = (painted[:, :, 0] > 0.5) & BRAIN
    assert lesions.any()
    assert painted[:, :, 1][..., BRAIN].max() < 0.351
    assert painted[:, :, 1][lesions].mean() < 0.3


def test_a_tumour_that_is_dark_on_t1_is_not_taken_for_a_ventricle():
    pixels, tumour = head(2), np.hypot(ROWS, COLUMNS - 0.35) < 0.12
    pixels[:, 0, tumour], pixels[:, 1, tumour] = 0.15, 0.7
    for seed in range(6):
        brain = torch.tensor(BRAIN).expand(3, -1, -1)
        assert with_findings(pixels, brain, ["t1ce", "flair"], np.random.default_rng(seed))[:, 1, tumour].median() > 0.5


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("slices", [1, 3])
def test_a_varied_scan_keeps_its_tumour_and_its_absent_modality(seed, slices):
    pixels, tumour = head(2, slices), np.hypot(ROWS - 0.45, COLUMNS - 0.3) < 0.15
    pixels[:, 0], pixels[:, 1, tumour] = 0, 0.8
    vary = OtherHospital(("t1", "flair"), findings=False, scanner=True, then=lambda each, _: each)
    varied = vary(pixels, np.random.default_rng(seed))
    assert varied.shape == pixels.shape
    assert not varied[:, 0].any()
    assert varied[:, 1, tumour].median() > 1.3 * varied[:, 1, BRAIN].median()
    assert torch.equal(varied, vary(pixels, np.random.default_rng(seed)))


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("size", [(16, 16), (28, 14), (33, 47)])
def test_a_blank_or_tiny_scan_stays_a_picture(value, size):
    vary = OtherHospital(("image",), findings=True, scanner=True, then=lambda each, _: each)
    for seed in range(5):
        varied = vary(torch.full((2, 1, *size), float(value)), np.random.default_rng(seed))
        assert 0 <= varied.min() <= varied.max() <= value
