"""Where a network's evidence for a class lies, as non-negative (slices, h, w) values."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv3d, pad

from slicewise.networks.cells import blending_kernel
from slicewise.networks.classifier import Classifier


def patch_map(evidence: Tensor, real: np.ndarray, target: int) -> np.ndarray:
    """From a patch head's (slices, h, w, members, classes) scores: each patch's odds against those of the best."""
    scores, tissue = evidence[..., target].mean(3).cpu(), torch.from_numpy(real).float()
    scores = _smoothed(scores * tissue) / _smoothed(tissue).clamp(min=1e-6)
    scores = scores.masked_fill(tissue == 0, -1e4)
    return np.asarray((scores - scores.max()).exp() * tissue)


def gradient_map(classifier: Classifier, pixels: np.ndarray, target: int) -> np.ndarray:
    """For any other head: the encoder's activations, weighted by the gradient of the class's log-odds."""
    activations: list[Tensor] = []

    def watch(module: torch.nn.Module, inputs: object, output: Tensor) -> Tensor:
        # Nothing before this layer needs a gradient, which spares most of a large encoder's memory.
        activations.append(output.detach().requires_grad_())
        return activations[0].clone()

    classifier.eval().requires_grad_(False)
    batch = torch.tensor(pixels, device=classifier.readout.scale.device).float()
    # cuDNN has no backward pass for a recurrent network outside training.
    without_cudnn = torch.backends.cudnn.flags(enabled=False)
    with classifier.encoder.evidence_layer.register_forward_hook(watch), without_cudnn, torch.enable_grad():
        logits = classifier(batch, [len(batch)]).logits[0].mean(0)
        (gradient,) = torch.autograd.grad(logits[target] - logits.mean(), activations)
    maps = activations[0].detach()[: len(batch)]
    # Measured against the scan's usual activation, so that what is everywhere counts as evidence nowhere.
    weighted = (gradient[: len(batch)] * (maps - maps.mean((0, 2, 3), keepdim=True))).sum(1)
    cells = _smoothed(weighted.clamp(min=0).cpu())
    if not classifier.architecture.pretrained:
        # The stem centres each cell on the first of its 4 pixels, 1.5 short of their middle.
        for axis in (1, 2):
            following = (torch.arange(cells.shape[axis]) + 1).clamp(max=cells.shape[axis] - 1)
            cells = cells.lerp(cells.index_select(axis, following), 1.5 / 4)
    return np.asarray(cells)


def _smoothed(cells: Tensor) -> Tensor:
    """Blend each cell with its neighbours, so that the peak falls inside a lesion and not on its rim."""
    return conv3d(pad(cells[None, None], (1,) * 6, mode="replicate"), blending_kernel(cells.device))[0, 0]
