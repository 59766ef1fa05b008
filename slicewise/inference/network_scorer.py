"""Scores from one network a fold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slicewise.cohorts.cohort import Case
from slicewise.imaging.slicing import Slices
from slicewise.inference.features import FrozenFeatures, full_precision
from slicewise.inference.saliency import gradient_map, patch_map
from slicewise.inference.scorer import Scores
from slicewise.networks.classifier import Architecture, Classifier, Encoder, Readout
from slicewise.networks.glimpses import glimpses, salience
from slicewise.networks.heads.base import Verdict


@dataclass(frozen=True)
class FoldNetwork:
    """One fold's network.

    Args:
        classifier: The encoder and the first look.
        features: Of that encoder. Folds that share the encoder share this too.
        second: The second look, if there is one.
    """

    classifier: Classifier
    features: FrozenFeatures
    second: Readout | None = None


def views_of(pixels: np.ndarray, mirror: bool) -> list[np.ndarray]:
    """A case's slices and, with `mirror`, their mirror image."""
    return [pixels, np.ascontiguousarray(pixels[..., ::-1])] if mirror else [pixels]


def judge(readout: Readout, views: Sequence[np.ndarray]) -> Verdict:
    """A readout's verdict on one case, from the features of its `views_of`."""
    with torch.no_grad(), full_precision():
        return readout.eval()(torch.from_numpy(np.stack(views)).to(readout.scale.device)).over_views()


def second_look(pixels: np.ndarray, evidence: Tensor, features: np.ndarray, count: int) -> np.ndarray:
    """The crops that a case's (slices, h, w, members, classes) evidence points to."""
    salient = salience(evidence.cpu(), torch.from_numpy(features[..., -1] > 0))
    return glimpses(torch.from_numpy(pixels.astype(np.float32)), salient, count).numpy()


@dataclass(frozen=True)
class NetworkScorer:
    """See `Scorer`. With `cached`, features are read from the cache and left there."""

    folds: tuple[FoldNetwork, ...]
    cached: bool = False
    has_evidence = True

    def score(self, case: Case, slices: Slices) -> Scores:
        encode = cache(lambda source, mirror: self._encode(source, slices.pixels, mirror))
        encoded = [encode(fold.features, fold.classifier.architecture.mirror) for fold in self.folds]
        verdicts = [judge(fold.classifier.readout, views) for fold, views in zip(self.folds, encoded, strict=True)]
        logits = [verdict.logits[0].mean(0) for verdict in verdicts]
        for index, (fold, verdict) in enumerate(zip(self.folds, verdicts, strict=True)):
            if fold.second is not None and verdict.evidence is not None:
                built = fold.classifier.architecture
                crops = second_look(slices.pixels, verdict.evidence[0], encoded[index][0], built.second_look)
                logits[index] += judge(fold.second, self._encode(fold.features, crops, built.mirror)).logits[0].mean(0)

        def evidence(target: int) -> np.ndarray:
            maps = [
                gradient_map(fold.classifier, slices.pixels, target)
                if verdict.evidence is None
                else patch_map(verdict.evidence[0], views[0][..., -1] > 0, target)
                for fold, verdict, views in zip(self.folds, verdicts, encoded, strict=True)
            ]
            return np.asarray(np.mean([each / (each.max() or 1) for each in maps], axis=0))

        return Scores(torch.stack(logits).cpu().numpy(), verdicts[0].embedding[0].cpu().numpy(), evidence)

    def fold(self, index: int) -> "NetworkScorer":
        return replace(self, folds=(self.folds[index],))

    def state(self) -> dict[str, Any]:
        encoders = list(dict.fromkeys(fold.classifier.encoder for fold in self.folds))
        return {
            "kind": "network",
            "encoders": [weights_of(encoder) for encoder in encoders],
            "folds": [
                {
                    "architecture": asdict(fold.classifier.architecture),
                    "encoder": encoders.index(fold.classifier.encoder),
                    "readout": weights_of(fold.classifier.readout),
                    "second": weights_of(fold.second) if fold.second else None,
                }
                for fold in self.folds
            ],
        }

    def _encode(self, source: FrozenFeatures, pixels: np.ndarray, mirror: bool) -> list[np.ndarray]:
        views = views_of(pixels, mirror)
        return [source.cached(view) for view in views] if self.cached else source.compute(views)


def weights_of(module: torch.nn.Module) -> dict[str, Tensor]:
    """A module's weights on the CPU."""
    return {name: tensor.cpu() for name, tensor in module.state_dict().items()}


def assemble(folds: Sequence[dict[str, Any]], encoders: Sequence[Encoder], device: str) -> tuple[FoldNetwork, ...]:
    """Join each fold's stored readouts to its encoder."""
    sources: dict[tuple[Encoder, str], FrozenFeatures] = {}
    networks = []
    for fold, encoder in zip(folds, encoders, strict=True):
        architecture = Architecture(**fold["architecture"])
        classifier = Classifier(architecture, encoder)
        classifier.readout.load_state_dict(fold["readout"])
        second = None
        if fold["second"]:
            second = Readout(architecture, encoder).to(device)
            second.load_state_dict(fold["second"])
        source = sources.setdefault((encoder, architecture.head), FrozenFeatures(classifier))
        networks.append(FoldNetwork(classifier.to(device).eval(), source, second))
    return tuple(networks)


def from_state(state: dict[str, Any], device: str) -> NetworkScorer:
    """See `Scorer`."""
    folds = state["folds"]
    built = {fold["encoder"]: Architecture(**fold["architecture"]) for fold in folds}
    encoders = {index: each.encoder_with(state["encoders"][index]) for index, each in built.items()}
    return NetworkScorer(assemble(folds, [encoders[fold["encoder"]] for fold in folds], device))
