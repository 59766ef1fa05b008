"""The patch-evidence head: score every patch of every slice, and let the most telling few speak for the scan."""

import torch
from torch import Tensor, nn

from slicewise.networks.heads.base import Head, HeadShape, Verdict

HIDDEN = 32
# At first all patches speak. They dwindle to a few over this part of training, so that a poor start is not locked in.
SHRINKING = 0.4
ABSENT = -1e4


def top_mean(scores: Tensor, real: Tensor, share: Tensor | float) -> Tensor:
    """(cases, k): the mean of the top share of the (cases, patches, k) scores that are real."""
    ranked = scores.masked_fill(~real[..., None], ABSENT).transpose(1, 2).sort(descending=True).values
    # The last patch counts in part, so that the mean does not jump as the number of patches changes.
    top = (share * real.sum(1, keepdim=True)).clamp(min=1)
    weights = (top - torch.arange(real.shape[1], device=top.device)).clamp(0, 1) / top
    return (ranked * weights[:, None]).sum(2)


def with_negative(scores: Tensor) -> Tensor:
    """Of two classes only the positive one is scored: a patch can show a tumour, but none can show its absence."""
    return torch.cat([torch.zeros_like(scores), scores], -1) if scores.shape[-1] == 1 else scores


def scored_classes(classes: int) -> int:
    """See `with_negative`."""
    return 1 if classes == 2 else classes


class PatchHead(Head):
    """Each patch is reduced to a few numbers, blended with its neighbours' and scored for each class."""

    reads_patches = True

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.members, self.dropout, hidden = shape.members, shape.dropout, shape.members * HIDDEN
        self.reduce = nn.Linear(shape.width, hidden)
        self.context = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden, bias=False)
        nn.init.constant_(self.context.weight, 1 / 9)
        classes = scored_classes(shape.classes)
        self.score = nn.Parameter(torch.empty(shape.members, HIDDEN, classes).uniform_(-1, 1) / HIDDEN**0.5)
        self.bias = nn.Parameter(torch.zeros(shape.members, classes))

    def forward(self, features: Tensor, real: Tensor) -> Verdict:
        # Air is zeroed, so that it does not reach its neighbours.
        own = self.reduce(features) * real[..., None]
        around = self.context(own.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).reshape(own.shape)
        hidden = nn.functional.dropout(nn.functional.gelu(own + around), self.dropout, self.training)
        hidden = hidden.flatten(1, 3).unflatten(2, (self.members, HIDDEN))
        scores = torch.einsum("bpmh,mhc->bpmc", hidden, self.score).float() + self.bias
        # A quarter of the root of the number of patches: about 3 of one slice's, and 10 of a volume's.
        few = 0.25 / real.flatten(1).sum(1, keepdim=True).clamp(min=1).float().sqrt()
        share = few ** min(1, self.progress / SHRINKING)
        logits = top_mean(scores.flatten(2), real.flatten(1), share).unflatten(1, (self.members, -1))
        attention = scores[:, :, 0].masked_fill(~real.flatten(1)[..., None], ABSENT).softmax(1)
        embedding = (attention.transpose(1, 2) @ hidden[:, :, 0].float()).flatten(1)
        return Verdict(with_negative(logits), embedding, with_negative(scores).unflatten(1, real.shape[1:]))
