import numpy as np
import pytest
import torch
from torchvision.transforms.functional import resize

from slicewise.imaging.masks import tumour_regions
from slicewise.imaging.tumour_slices import Content, chosen_slices, contents, pictures

LABELS = np.zeros((7, 240, 240), np.uint8)
LABELS[1, 50, 60] = 2
LABELS[2:5, 40:70, 100:150] = 2
LABELS[3, 30:70, 100:150] = 2
LABELS[2, 50, 120] = 1
LABELS[3, 50:52, 120] = 1, 4
LABELS[4, 50, 120] = 4
BOXES = {1: np.s_[50:51, 60:61], 2: np.s_[40:70, 100:150], 3: np.s_[30:70, 100:150], 4: np.s_[40:70, 100:150]}


@pytest.mark.parametrize(("method", "indices"), [(1, [3]), (2, [1, 2, 3, 4]), (3, [3]), (4, range(7))])
def test_pictures_follow_the_paper(method, indices):
    voxels = np.random.default_rng(0).integers(-30_000, 30_000, LABELS.shape, np.int16)
    voxels[0] = 7
    for index, found in zip(indices, pictures(voxels, LABELS, method, 224), strict=True):
        plane = voxels[index].astype(float)
        scaled = (plane - plane.min()) / max(np.ptp(plane), 1)
        part = scaled[BOXES[index]] if method < 3 else scaled
        np.testing.assert_allclose(found, resize(torch.tensor(part)[None], [224, 224])[0], atol=1e-5)


def test_a_box_gives_its_middle_slice():
    box = np.zeros((9, 4, 4), bool)
    box[2:7, 1:3, 1:3] = True
    assert chosen_slices(box, 1).tolist() == [4]


def test_either_necrosis_or_enhancement_makes_a_slice_more_than_oedema():
    tumour, oedema, none = Content.TUMOUR, Content.OEDEMA_ONLY, Content.NO_TUMOUR
    regions = tumour_regions(LABELS, "brats2017")
    assert contents(regions, 4).tolist() == [none, oedema, tumour, tumour, tumour, none, none]
    assert contents(regions, 2).tolist() == [oedema, tumour, tumour, tumour]
    assert contents(tumour_regions(LABELS, "binary"), 2).tolist() == [tumour] * 4
