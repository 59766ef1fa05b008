"""The last stage: a decoder learns to outline from regions that grow cleanly from the evidence, then from itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, interpolate

from slicewise.cohorts.cohort import Case
from slicewise.console import track
from slicewise.datamodules import CohortDataModule
from slicewise.imaging.brain import brain_mask
from slicewise.inference.model import normal_classes
from slicewise.inference.network_scorer import NetworkScorer, weights_of
from slicewise.inference.outlines import Maps, contrast_of, detected, grown, maps_of, refined
from slicewise.inference.saliency import patch_map
from slicewise.networks.decoder import Decoder, channels
from slicewise.networks.precision import fast_half

# The decoder is shown this share of the slices that the head was, which keeps it within half of a recipe's time.
SHARE, LEAST_STEPS, MOST_STEPS, MOST_SLICES, MOST_CASES = 0.2, 200, 1500, 3000, 1200
BATCH, RATE, WARM_UP, WITH_TUMOUR = 8, 8e-3, 15, 0.65
LEAST_PER_CLASS, MOST_EPOCHS = 12, 20
# In each round, the share of each class's outlines that teach.
CONFIDENT = (0.55, 0.85, 0.85)


@dataclass
class Example:
    """A training case, with its `Decoder.codes`, its present outline and the confidence in that."""

    label: str | None
    codes: Tensor
    maps: Maps
    mask: np.ndarray
    confidence: float = 0.0


@torch.inference_mode(False)
@torch.enable_grad()
def learn_outlines(
    scorer: NetworkScorer, data: CohortDataModule, cases: Sequence[Case], epochs: int
) -> dict[str, Tensor] | None:
    """A decoder's weights for one fold's network. None if there is so little to learn from that growing does better."""
    cohort, fold, classes = data.cohort, scorer.folds[0], data.cohort.task.classes
    slabs, normal = cohort.preprocessing.max_slices, normal_classes(classes)
    # Neighbouring slices are much alike, so a volume counts as 16 at most.
    shown = len(cases) * min(slabs, 16) * min(epochs, MOST_EPOCHS)
    if (steps := min(int(SHARE * shown / BATCH), MOST_STEPS)) < LEAST_STEPS:
        return None
    order = np.random.default_rng(0).permutation(len(cases))
    most, shuffled = min(MOST_SLICES // slabs, MOST_CASES), [cases[index] for index in order]
    # However rare a class is, some of its cases teach.
    few = [case for name in classes for case in [each for each in shuffled if each.label == name][:LEAST_PER_CLASS]]
    cases = list({case.id: case for case in shuffled[:most] + few}.values())

    def example(case: Case) -> Example:
        pixels, target = cohort.pixels(case), 1 if len(classes) == 2 else classes.index(case.label or "")
        packed = cohort.once(("brain", case.id), lambda: np.packbits(brain_mask(pixels), 2))
        ((_, output, features),), brain = scorer.outputs(pixels), np.unpackbits(packed, 2, pixels.shape[3]) > 0
        assert output.evidence is not None
        evidence = fold.features.on_pixels(patch_map(output.evidence[0], features[..., -1].cpu().numpy() > 0, target))
        maps = maps_of(contrast_of(pixels, brain), brain, evidence * brain)
        return Example(case.label, decoder.codes(features.cpu()).half(), maps, np.zeros_like(maps.brain))

    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(data.seed)
        decoder, sample = Decoder(fold.classifier.readout.width), cases[: max(16, 200 // slabs)]
        decoder.fit_basis(torch.cat([torch.tensor(fold.features.cached(cohort.pixels(case))) for case in sample]))
        examples = [example(case) for case in track(cases, "Learning to outline", len(cases))]
        for done, share in enumerate(CONFIDENT):
            teaching = [each for each in examples if each.label in normal]
            for label in (name for name in classes if name not in normal):
                own = [_outlined(each, decoder if done else None) for each in examples if each.label == label]
                teaching += sorted(own, key=lambda each: -each.confidence)[: math.ceil(share * len(own))]
            _train(decoder, teaching, steps // len(CONFIDENT), fold.features.device)
    return weights_of(decoder)


def _outlined(example: Example, decoder: Decoder | None) -> Example:
    """A region that has leaked, or has no edge to stop at, changes with the threshold and holds little evidence."""
    maps, slabs, steady = example.maps, len(example.codes), 1.0
    if decoder:
        example.mask = refined(detected(maps, [(decoder, example.codes)], slabs), maps, maps.contrast, slabs) > 0.5
    else:
        loose, example.mask, tight = grown(maps, 0.25), grown(maps), grown(maps, 0.5)
        steady = 2 * (loose & tight).sum() / max(loose.sum() + tight.sum(), 1)
    example.confidence = steady * maps.evidence[example.mask].sum() / max(example.mask.sum(), 1)
    return example


def _train(decoder: Decoder, examples: Sequence[Example], steps: int, device: torch.device) -> None:
    codes, masks = torch.cat([each.codes for each in examples]), [torch.tensor(each.mask)[:, None] for each in examples]
    images = torch.cat([channels(each.maps.contrast, each.maps.brain).half() for each in examples])
    # Each tumour counts the same, or the regions that leaked over many slices would count the most.
    shown = torch.cat([(has := mask.flatten(1).any(1)) / has.sum().clamp(min=1) for mask in masks])
    odds = WITH_TUMOUR * shown / shown.sum().clamp(min=1) + (1 - WITH_TUMOUR) * (shown == 0) / len(shown)
    truth, half = torch.cat(masks), fast_half(device) == torch.bfloat16
    optimiser = torch.optim.AdamW(decoder.to(device).parameters(), betas=(0.9, 0.99), weight_decay=0.05, fused=half)
    for step, rows in enumerate(torch.multinomial(odds, steps * BATCH, replacement=True).split(BATCH)):
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / WARM_UP, 1, 2 * (1 - step / steps))
        # The codes are shifted as by another scanner.
        target, shifted = truth[rows].float(), codes[rows] + torch.randn(BATCH, 1, 1, codes.shape[3]) / 2
        with torch.autocast(device.type, torch.bfloat16, half):
            logits = decoder(shifted.to(device), _augmented(images[rows].float(), target).to(device))
        soft, target = logits.sigmoid(), target.to(device).expand_as(logits)
        dice = 2 * (soft * target).sum((0, 2, 3)) / ((soft + target).sum((0, 2, 3)) + 1)
        optimiser.zero_grad()
        (3 * binary_cross_entropy_with_logits(logits, target) - dice.mean()).backward()
        torch.nn.utils.clip_grad_norm_(decoder.parameters(), 1)
        optimiser.step()
    decoder.cpu()


def _augmented(images: Tensor, masks: Tensor) -> Tensor:
    """Fade some tumours and give some a dark core, for the regions that grow cleanly are the bright and solid ones."""
    (fade, size, level, chance), inside = torch.rand(4, len(masks), 1, 1, 1), avg_pool2d(masks, 5, 1, 2)
    noise = torch.randn(len(masks), 1, *(side // 14 + 2 for side in masks.shape[2:]))
    blotches = (7 * interpolate(noise, masks.shape[2:], mode="bilinear") - 5 * size).sigmoid()
    core = blotches * (4 * inside - 3).clamp(min=0) * (chance < 0.4)
    faded = images[:, 1:] * (1 - 0.6 * inside * (2 * fade - 1).clamp(min=0))
    return torch.cat([images[:, :1], faded.lerp(2.3 * level - 2, core)], 1)
