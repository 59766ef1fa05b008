"""DINOv2 (Oquab et al. 2023) for weights that a model file holds, under the names that timm gave them.

Importing timm takes longer than all the rest of predicting one scan. This offers the little of its interface that
`PretrainedEncoder` needs to apply the shipped recipes' encoder. Training and every other network go through timm.
"""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from slicewise.networks.fast_linear import gelu_of

NAME = re.compile(r"vit_(small|base|large)_patch14_(reg4_)?dinov2(\.lvd142m)?")
WIDTH_AND_DEPTH = {"small": (384, 12), "base": (768, 12), "large": (1024, 24)}
PATCH, HEAD_WIDTH, REGISTERS, EPSILON = 14, 64, 4, 1e-6


class Block(nn.Module):
    """Attention, then a perceptron. Each is scaled by channel and added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, EPSILON)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.ls1 = nn.ParameterDict({"gamma": torch.ones(width)})
        self.norm2 = nn.LayerNorm(width, EPSILON)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.ls2 = nn.ParameterDict({"gamma": torch.ones(width)})

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(by_head[0], by_head[1], by_head[2]).transpose(1, 2).flatten(2)
        tokens = torch.addcmul(tokens, self.attn["proj"](attended), self.ls1["gamma"])
        hidden = gelu_of(self.mlp["fc1"], self.norm2(tokens))
        return torch.addcmul(tokens, self.mlp["fc2"](hidden), self.ls2["gamma"])


class StoredDinov2(nn.Module):
    """The network of a name that `NAME` matches, for slices of `size`. It is of no use until weights are loaded."""

    # Loading replaces these too.
    pretrained_cfg: ClassVar = {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}

    def __init__(self, name: re.Match[str], size: tuple[int, int]) -> None:
        super().__init__()
        width, depth = WIDTH_AND_DEPTH[name[1]]
        self.grid = (size[0] // PATCH, size[1] // PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.reg_token = nn.Parameter(torch.zeros(1, REGISTERS, width)) if name[2] else None
        # Without registers, the class token has a position too.
        self.pos_embed = nn.Parameter(torch.zeros(1, self.grid[0] * self.grid[1] + (not name[2]), width))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH, PATCH)})
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width, EPSILON)

    def prune_intermediate_layers(self, indices: Sequence[int]) -> list[int]:
        """Drop the blocks after the last of these, and give them counted from the first block."""
        levels = [range(len(self.blocks))[index] for index in indices]
        del self.blocks[max(levels) + 1 :]
        return levels

    def forward_intermediates(self, pictures: Tensor, indices: Sequence[int], **_: Any) -> list[Tensor]:
        """The normalised (N, width, h, w) patches after each of those blocks."""
        patches = self.patch_embed["proj"](pictures).flatten(2).transpose(1, 2)
        if self.reg_token is None:
            tokens = torch.cat([self.cls_token.expand(patches.shape[0], -1, -1), patches], 1) + self.pos_embed
        else:
            extra = torch.cat([self.cls_token, self.reg_token], 1)
            tokens = torch.cat([extra.expand(patches.shape[0], -1, -1), patches + self.pos_embed], 1)
        maps = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in indices:
                own = self.norm(tokens[:, -self.grid[0] * self.grid[1] :])
                maps.append(own.unflatten(1, self.grid).permute(0, 3, 1, 2))
        return maps
