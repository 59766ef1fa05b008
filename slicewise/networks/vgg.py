"""VGG up to its first fully connected layer, built from its weights alone."""

import re
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from slicewise.networks.winograd import Maps, TiledConvolution
from slicewise.parallel import in_parallel

# Those without batch normalisation, as torchvision and timm name them.
VGG_NAME = re.compile(r"vgg(11|13|16|19)(\.tv_in1k)?")
SIDE = 224
# Fixed, so that rounding does not depend on the number of threads.
SLICES_AT_ONCE, OUTPUTS_AT_ONCE = 16, 512


class Vgg(nn.Module):
    """From (N, 3, 224, 224) to (N, 4096), after the ReLU.

    Args:
        depth: 11, 13, 16 or 19.
        weights: torchvision's or timm's state dictionary, or this module's own.

    Raises:
        ValueError: The weights are another network's.
    """

    def __init__(self, depth: int, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        weights = {name.replace("pre_logits.fc1", "classifier.0"): tensor for name, tensor in weights.items()}
        places = sorted(int(match[1]) for name in weights if (match := re.fullmatch(r"features\.(\d+)\.weight", name)))
        if len(places) != depth - 3 or "classifier.0.weight" not in weights:
            raise ValueError(f"they are not those of a VGG with {depth} layers")
        weights["classifier.0.weight"] = weights["classifier.0.weight"].flatten(1)
        # A ReLU lies between two convolutions, and a wider gap in their numbers is a pool.
        self.pooled = [after - before > 2 for before, after in pairwise(places)] + [True]
        self.features = nn.Sequential()
        with torch.device("meta"):
            for place, pooled in zip(places, self.pooled, strict=True):
                outputs, inputs = weights[f"features.{place}.weight"].shape[:2]
                self.features.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)])
                self.features.extend([nn.MaxPool2d(2)] if pooled else [])
            linear = nn.Linear(outputs * (SIDE // 32) ** 2, len(weights["classifier.0.bias"]))
        self.classifier = nn.Sequential(linear, nn.ReLU())
        self.load_state_dict({name: weights[name].float() for name in self.state_dict()}, assign=True)
        self.requires_grad_(False)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.classifier(self.features(pictures).flatten(1))


class TiledVgg:
    """What a `Vgg` gives for pictures that differ only in red, several times sooner on a CPU.

    Args:
        network: On the CPU.
        black: (3,), the network's input for a black pixel.
        red: (3,), what a red of 1 adds to that.
    """

    def __init__(self, network: Vgg, black: np.ndarray, red: np.ndarray) -> None:
        self.network, self.black, self.red = network, black, red

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        """(N, 224, 224) to (N, 4096)."""
        layers = self._layers

        def convolve(start: int) -> np.ndarray:
            some = pictures[start : start + SLICES_AT_ONCE]
            maps = self._maps(some, some != 0)
            for layer in layers:
                maps = layer(maps)
            return maps.rows[maps.places].transpose(0, 3, 1, 2).reshape(len(some), -1)

        flat = np.concatenate(list(in_parallel(convolve, range(0, len(pictures), SLICES_AT_ONCE))))
        weight, bias = (tensor.numpy() for tensor in self.network.classifier.parameters())
        parts = np.split(weight, range(OUTPUTS_AT_ONCE, len(weight), OUTPUTS_AT_ONCE))
        return np.maximum(np.hstack(list(in_parallel(lambda part: flat @ part.T, parts))) + bias, 0)

    def _maps(self, pictures: np.ndarray, reached: np.ndarray) -> Maps:
        channels = [black + red * pictures for black, red in zip(self.black, self.red, strict=True)]
        return Maps.of(np.stack(channels, -1), reached)

    @cached_property
    def _layers(self) -> list[TiledConvolution]:
        convolutions = [layer for layer in self.network.features if isinstance(layer, nn.Conv2d)]
        blank, layers = self._maps(np.zeros((1, SIDE, SIDE), np.float32), np.ones((1, SIDE, SIDE), bool)), []
        with threadpool_limits(1, user_api="blas"):
            for convolution, pooled in zip(convolutions, self.network.pooled, strict=True):
                weight, bias = (tensor.numpy() for tensor in convolution.parameters())
                layers.append(TiledConvolution(weight, bias, pooled, blank))
                blank = layers[-1].blank
        return layers
