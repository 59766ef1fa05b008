"""What every head takes and gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

# Zhou et al. make a sequence of this length from a single 2D image.
SEQUENCE_OF_ONE_IMAGE = 20


@dataclass(frozen=True)
class HeadShape:
    """The sizes that a head is built to.

    Args:
        width: Features a slice or patch.
        grid: Rows and columns of a slice's patches.
        classes: How many.
        members: Independent copies of the head, which are trained side by side on different patients.
        max_slices: The longest sequence that preprocessing gives.
        dropout: Its rate.
    """

    width: int
    grid: tuple[int, int]
    classes: int
    members: int
    max_slices: int
    dropout: float


class Verdict(NamedTuple):
    """A head's output.

    Args:
        logits: (cases, members, classes).
        embedding: (cases, any width), of the first member.
        evidence: (cases, slices, h, w, members, classes), from the heads that score patches.
    """

    logits: Tensor
    embedding: Tensor
    evidence: Tensor | None = None

    def over_views(self) -> "Verdict":
        """One case's verdict, from a batch of the case alone or of the case and its mirror image."""
        evidence = self.evidence
        if evidence is not None and len(evidence) == 2:
            evidence = (evidence[:1] + evidence[1:].flip(3)) / 2
        return Verdict(self.logits.mean(0, keepdim=True), self.embedding[:1], evidence)


class Head(nn.Module):
    """From (cases, slices, h, w, width) features and a (cases, slices, h, w) mask of the real ones, to a `Verdict`.

    Attributes:
        reads_patches: Whether it takes each slice's feature map. If not it takes the slice's code, and h = w = 1.
        leading_zeros: Whether a single 2D image comes to it behind 19 zero images.
        steers_from: The share of training after which its gradient reaches a fine-tuned encoder that has a guide.
        progress: The share of training that is done, for heads that change as they learn.
    """

    reads_patches: ClassVar[bool] = False
    leading_zeros: ClassVar[bool] = False
    steers_from: ClassVar[float] = 0.0
    progress: float = 1.0

    def survey(self, batches: Callable[[], Iterable[tuple[Tensor, Tensor]]]) -> None:
        """Learn what needs no labels from a sample of the training cases, before training."""


class SequenceHead(Head):
    """Members that each turn (cases, slices, width) codes and their lengths into one vector, then a linear layer."""

    def __init__(self, shape: HeadShape, member: Callable[[], nn.Module], embedding_width: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(member() for _ in range(shape.members))
        self.outputs = nn.ModuleList(nn.Linear(embedding_width, shape.classes) for _ in range(shape.members))

    def forward(self, features: Tensor, real: Tensor) -> Verdict:
        embeddings = [member(features.flatten(2), real.flatten(1).sum(1)) for member in self.members]
        logits = [output(embedding) for output, embedding in zip(self.outputs, embeddings, strict=True)]
        return Verdict(torch.stack(logits, 1), embeddings[0])
