import numpy as np
import pytest
import torch
from torch.nn import functional

from slicewise.networks.winograd import Maps, TiledConvolution


@pytest.mark.parametrize("seed", range(12))
def test_two_layers_match_torch_on_any_size_and_any_scatter_of_pixels(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(4, 40, 2)
    reached = rng.random((3, height, width)) < np.array([0, 0.01, 0.7])[:, None, None]
    reached[1, rng.choice([0, -1]), rng.choice([0, -1])] = True
    background = rng.normal(size=5).astype(np.float32)
    pixels = np.where(reached[..., None], rng.normal(size=(*reached.shape, 5)).astype(np.float32), background)

    maps, blank = Maps.of(pixels, reached), Maps.of(pixels[:1], ~reached[:1])
    expected = torch.from_numpy(pixels).permute(0, 3, 1, 2).double()
    for inputs, outputs in ((5, 7), (7, 3)):
        weight, bias = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in ((outputs, inputs, 3, 3), outputs))
        pooled = bool(rng.integers(2))
        layer = TiledConvolution(weight, bias, pooled, blank)
        maps, blank = layer(maps), layer.blank
        expected = functional.conv2d(expected, torch.tensor(weight).double(), torch.tensor(bias).double(), padding=1)
        expected = functional.max_pool2d(expected.relu(), 1 + pooled)
    np.testing.assert_allclose(maps.rows[maps.places], expected.permute(0, 2, 3, 1), atol=1e-4)


def test_only_the_tiles_that_a_pixel_reaches_are_computed():
    reached = np.zeros((1, 32, 32), bool)
    reached[0, 5, 8] = True
    blank = Maps.of(np.ones((1, 32, 32, 1), np.float32), np.ones_like(reached))
    layer = TiledConvolution(np.ones((1, 1, 3, 3), np.float32), np.zeros(1, np.float32), False, blank)
    found = layer(Maps.of(1 + reached[..., None].astype(np.float32), reached))
    assert len(found.rows) - len(layer.blank.rows) == 2 * 16
