"""Learn a network: an encoder, frozen or fine-tuned, a head, and perhaps a second look."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from datamodules.augmentation import Augmentation
from datamodules.features import FeatureInputs
from datamodules.painting import Painter
from datamodules.sequences import Roles, SliceInputs
from experiments.learners import Learnt
from experiments.learners.autoencoder import obtain_autoencoder
from experiments.learners.heads import feature_inputs, train_frozen, train_together
from experiments.learners.network_methods import network_methods
from experiments.stages import Curve, Stages
from experiments.study import Study
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import Split
from slicewise.errors import InputError
from slicewise.inference.features import FrozenFeatures
from slicewise.inference.network_scorer import FoldNetwork, NetworkScorer, assemble, crops_around, weights_of
from slicewise.networks.classifier import AUTOENCODER, Architecture, Classifier, Encoder, Readout

MOST_TSNE_CASES = 600


class NetworkLearner:
    """See `Learner`. Folds and trials share a pretrained encoder, and trials on one split share its features."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._pretrained: dict[tuple[object, ...], Encoder] = {}
        self._features: tuple[object, FeatureInputs] | None = None

    def learn(self, split: Split, stages: Stages) -> Learnt:
        recipe, settings = stages.recipe, stages.recipe.model
        members = 1 if settings.finetune else settings.inner_folds
        roles = Roles.of(split, self.study.task.classes, self.study.audit.groups, members, recipe.seed)
        if not len(roles.held_out):
            raise InputError(
                "Nothing is held out to choose the epoch and calibrate on. Set --data.val above 0, "
                "or freeze the encoder and set --model.inner_folds above 1."
            )
        classifier, curves = self._untrained(split, roles.trains.shape[1], stages)
        first = stages.remembered(
            f"first look {split.fold}", lambda: self._first_look(classifier, split, roles, stages)
        )
        own_encoder = first["encoder"] or (
            None if classifier.architecture.pretrained else weights_of(classifier.encoder)
        )
        state = {"architecture": asdict(classifier.architecture), "encoder": own_encoder, "readout": first["readout"]}
        logits, curves, state["second"] = first["logits"], curves + first["curve"], None
        if settings.second_look:
            classifier.readout.load_state_dict(first["readout"])
            if first["encoder"]:
                classifier.encoder.load_state_dict(first["encoder"])
            second = self._second_look(classifier, split, roles, stages)
            logits, curves, state["second"] = logits + second["logits"], curves + second["curve"], second["readout"]
        return Learnt(state=state, held_out=[roles.cases[i].id for i in roles.held_out], logits=logits, curves=curves)

    def scorer(self, folds: Sequence[Learnt], stages: Stages) -> NetworkScorer:
        states = [fold["state"] for fold in folds]
        built = [Architecture(**state["architecture"]) for state in states]
        encoders = [
            each.encoder_with(state["encoder"]) if state["encoder"] else self._published(each, stages)
            for each, state in zip(built, states, strict=True)
        ]
        return NetworkScorer(assemble(states, encoders, str(stages.ranks.device)), cached=True)

    def illustrations(self, split: Split, learnt: Learnt, stages: Stages) -> dict[str, Any]:
        stages = replace(stages, quiet=True)
        untrained, _ = self._untrained(split, 1, stages)
        source, cases = FrozenFeatures(untrained), split.test or split.val
        cases = cases[:: 1 + len(cases) // MOST_TSNE_CASES]
        means = [source.mean(source.cached(self.study.pixels(case))) for case in cases]
        name = "Pretrained encoder's features" if untrained.architecture.pretrained else "Autoencoder's features"
        shown: dict[str, Any] = {
            "embeddings": {name: (np.array(means), [case.label for case in cases])} if cases else {}
        }
        if not untrained.architecture.pretrained:
            shown["reconstructions"] = obtain_autoencoder(self.study, split, stages).reconstructions(self.study, split)
        return shown

    def methods(self, stages: Stages) -> str:
        return network_methods(stages, self.study.preprocessing)

    def _untrained(self, split: Split, members: int, stages: Stages) -> tuple[Classifier, Curve]:
        """A classifier whose encoder has had stage one, and that stage's learning curve."""
        recipe, settings, shape = stages.recipe, stages.recipe.model, self.study.preprocessing
        autoencoder = obtain_autoencoder(self.study, split, stages) if settings.encoder == AUTOENCODER else None
        architecture = Architecture(
            encoder=settings.encoder,
            depths=tuple(sorted(set(settings.depths or ()))),
            growth=autoencoder.growth if autoencoder else 0,
            head=settings.head,
            members=members,
            classes=len(self.study.task.classes),
            modalities=len(shape.modalities),
            size=shape.size,
            max_slices=shape.max_slices,
            dropout=settings.dropout,
            mirror=settings.mirror,
            second_look=settings.second_look,
        )
        if autoencoder:
            encoder = architecture.encoder_with(autoencoder.encoder_weights)
        else:
            encoder = self._published(architecture, stages)
            encoder = deepcopy(encoder) if settings.finetune else encoder
        torch.manual_seed(recipe.seed)
        return Classifier(architecture, encoder).to(stages.ranks.device), autoencoder.curve if autoencoder else []

    def _published(self, architecture: Architecture, stages: Stages) -> Encoder:
        """A timm network with its pretrained weights."""
        weights = stages.recipe.model.weights
        key = (architecture.encoder, architecture.depths, weights)
        if key not in self._pretrained:
            self._pretrained[key] = architecture.new_encoder(weights or True)
        return self._pretrained[key]

    def _first_look(self, classifier: Classifier, split: Split, roles: Roles, stages: Stages) -> dict[str, Any]:
        data, settings = stages.recipe.data, stages.recipe.model
        augmentation = self._augmentation if data.augment and (settings.finetune or data.copies) else None
        modalities = self.study.preprocessing.modalities
        slices = SliceInputs(self.study.pixels, modalities, augmentation, data.modality_dropout, settings.mirror)
        painter = Painter(self.study.pixels, len(self.study.cases)) if settings.head == "lesions" else None
        if settings.finetune:
            return train_together(split, classifier, slices, roles, stages, painter)
        inputs = feature_inputs(classifier, slices, data.copies if data.augment else 0, stages)
        sharing = (inputs.plain.identity, inputs.copies, data.modality_dropout, settings.mirror)
        if self._features is None or self._features[0] != sharing:
            self._features = (sharing, inputs)
        learnt = train_frozen("head", split, classifier.readout, self._features[1], roles, stages, painter)
        return learnt | {"encoder": None}

    def _second_look(self, classifier: Classifier, split: Split, roles: Roles, stages: Stages) -> dict[str, Any]:
        classifier.to(stages.ranks.device).eval().readout.head.progress = 1.0
        first_look = NetworkScorer((FoldNetwork(classifier, FrozenFeatures(classifier)),), cached=True)
        built, rows = classifier.architecture, {case.id: row for row, case in enumerate(roles.cases)}

        def crops(case: Case) -> np.ndarray:
            pixels = self.study.pixels(case)
            ((_, verdict, features),) = first_look.opinions(pixels)
            assert verdict.evidence is not None
            # As for a new scan, the evidence comes from members that have not learned from the case, if there are any.
            evidence = verdict.evidence[0][..., np.flatnonzero(~roles.trains[rows[case.id]]).tolist() or [0], :]
            return crops_around(evidence, torch.tensor(pixels), features, built.second_look).numpy()

        modalities, dropout = self.study.preprocessing.modalities, stages.recipe.data.modality_dropout
        slices = SliceInputs(crops, modalities, None, dropout, built.mirror)
        torch.manual_seed(stages.recipe.seed)
        readout = Readout(built.of_second_look, classifier.encoder)
        return train_frozen("second look", split, readout, feature_inputs(classifier, slices, 0, stages), roles, stages)

    @cached_property
    def _augmentation(self) -> Augmentation:
        return Augmentation(self.study.preprocessing.size, self.study.preprocessing.plane == "sagittal")
