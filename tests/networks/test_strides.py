"""A map is put back where the encoder looked. The independent answer is the centre of each cell's gradient."""

import pytest
import timm
import torch
from torch import nn

from slicewise.networks.autoencoder import DenseEncoder
from slicewise.networks.strides import lattices, on_pixels


def averaging(network):
    """The same strides and padding, with every layer a symmetric blur."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Conv2d):
            nn.init.constant_(layer.weight, 1 / layer.weight[0].numel())
            layer.bias = None
        elif isinstance(layer, nn.MaxPool2d):
            network.set_submodule(name, nn.AvgPool2d(layer.kernel_size, layer.stride, layer.padding))
        elif isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
    return network.eval()


def timm_maps(name):
    network = timm.create_model(name)
    network.forward = network.forward_features
    return network


@pytest.mark.parametrize(
    "make",
    [
        lambda: timm_maps("resnet18"),
        lambda: timm.layers.Conv2dSame(3, 1, 5, stride=2),
        lambda: nn.Conv2d(3, 1, 14, 14),
        lambda: DenseEncoder(3, (0, 0), 2).stem,
        lambda: DenseEncoder(3, (0, 0), 2),
    ],
)
def test_a_cell_lands_on_the_pixels_that_it_was_made_from(make):
    network, pixels = averaging(make()), torch.ones(1, 3, 416, 448, requires_grad=True)
    maps = network(pixels).sum(1)
    row, column = maps.shape[1] // 2, maps.shape[2] // 2
    (seen,) = torch.autograd.grad(maps[0, row, column], pixels)
    cells = torch.zeros_like(maps)
    cells[0, row, column] = 1
    placed = on_pixels(cells, (416, 448), lattices(network, pixels.detach()))
    assert centre(placed[0]) == pytest.approx(centre(seen[0].sum(0)), abs=0.1)


def centre(weights):
    return [float((weights.sum(1 - axis) * torch.arange(weights.shape[axis])).sum() / weights.sum()) for axis in (0, 1)]


def test_a_map_that_no_strided_layer_made_is_spread_evenly():
    cells = torch.rand(2, 3, 4, generator=torch.Generator().manual_seed(0))
    stretched = nn.functional.interpolate(cells[None], (24, 32), mode="bilinear")[0]
    assert torch.allclose(on_pixels(cells, (24, 32), {}), stretched, atol=1e-6)
