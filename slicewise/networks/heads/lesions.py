"""The lesion head: judge what looks like a lesion, and add what the rest of the scan says.

Left to itself, a patch head tells a pituitary tumour by the skull base around it, and never looks at the tumour. Here a
finder, which learns from painted lesions and from no label, says where to look.
"""

from dataclasses import replace

import torch
from torch import Tensor

from slicewise.networks.heads.base import HeadShape, Verdict
from slicewise.networks.heads.patches import ABSENT, PatchHead, attended, with_negative

# The scan's own tumour must not count against the finder, so this share of the unpainted patches goes unjudged.
EXCUSED = 0.08
# A patch with less paint than this counts as unpainted.
LEAST_PAINT = 0.1


class LesionHead(PatchHead):
    """Each member is two patch scorers: one is weighted by the finder, and the other's top few speak from anywhere."""

    jitter = 0.8

    def __init__(self, shape: HeadShape) -> None:
        # All scorers read the features in one pass. The last is the finder.
        super().__init__(replace(shape, members=2 * shape.members + 1))

    def forward(self, features: Tensor, real: Tensor) -> Verdict:
        (hidden, scores), members = self.scored(features, real), self.members // 2
        finding = self._finding(scores, real).detach().log_softmax(1)[..., None, None]
        found = finding + with_negative(scores[:, :, :members])
        anywhere = with_negative(self.top_few(scores[:, :, members:-1], real))
        at_the_lesion = attended(hidden[:, :, 0], found[:, :, 0], real)
        embedding = torch.cat([at_the_lesion, attended(hidden[:, :, members], scores[:, :, members], real)], 1)
        # Of whichever class, so that a tumour of the negative one is shown too.
        evidence = found.logsumexp(3, keepdim=True).expand_as(found).unflatten(1, real.shape[1:])
        return Verdict((found.logsumexp(1) + anywhere) / 2, embedding, evidence)

    def finding_loss(self, features: Tensor, real: Tensor, paint: Tensor) -> Tensor:
        """The finder's cross-entropy, given the share of each of the (cases, slices, h, w) patches that is painted."""
        _, scores = self.scored(features, real, first=self.members - 1)
        finding, paint = self._finding(scores, real), (paint * real).flatten(1)
        paint = paint * (paint > LEAST_PAINT)
        ranks = finding.detach().masked_fill(paint > 0, ABSENT).argsort(dim=1, descending=True).argsort(1)
        excused = (ranks < EXCUSED * real.flatten(1).sum(1, keepdim=True)) & (paint == 0)
        wanted = paint / paint.sum(1, keepdim=True).clamp(min=LEAST_PAINT)
        return -(wanted * finding.masked_fill(excused, ABSENT).log_softmax(1)).sum(1).mean()

    def _finding(self, scores: Tensor, real: Tensor) -> Tensor:
        """(cases, patches)."""
        return scores[:, :, -1, 0].masked_fill(~real.flatten(1), ABSENT)
