"""Stage two: learn each scan's class from its sequence of slices."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric.utilities import move_data_to_device
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.splits import inner_folds
from slicewise.datamodules import CohortDataModule
from slicewise.datamodules.datasets import Batch, CaseBatches, Inputs
from slicewise.datamodules.features import HALF, FeatureInputs, encoded
from slicewise.datamodules.painting import Painter
from slicewise.datamodules.sampler import in_order
from slicewise.errors import InputError, require, require_choices
from slicewise.inference.features import weights_digest
from slicewise.inference.model import Model, normal_classes
from slicewise.inference.network_scorer import NetworkScorer, assemble, weights_of
from slicewise.lightning_modules.autoencoder import Autoencoder
from slicewise.lightning_modules.base import Diverged, NetworkModule
from slicewise.lightning_modules.classifier import CohortClassifier, FoldResult
from slicewise.lightning_modules.outlining import learn_outlines
from slicewise.lightning_modules.shared_encoder import AUXILIARY_SHARE, SharedEncoder
from slicewise.networks import CustomEncoder, CustomHead
from slicewise.networks.cells import patch_means
from slicewise.networks.classifier import AUTOENCODER, Architecture, Classifier, Encoder
from slicewise.networks.heads import HEADS, HeadName
from slicewise.networks.heads.patches import scored_classes, top_mean, with_negative

# Features are standardised by about this many training cases, and at most this many rows of each batch.
STANDARDISING_CASES, STANDARDISING_ROWS = 96, 4096


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceClassifier(CohortClassifier, NetworkModule):
    """An encoder of slices and a head, trained with a cross-entropy that weighs the classes equally.

    Args:
        encoder: "autoencoder" for the paper's DenseNet, any timm network, such as resnet18.a1_in1k, or your own.
        autoencoder: That encoder's settings. It is fitted first, unless it has been.
        weights: A file with a timm network's weights, for a machine that cannot download them.
        depths: After which of a timm network's blocks its features are read, counting from 1. Without it, the last.
        finetune: Train the encoder with the head. If not, its features are computed once.
        finetune_blocks: Train only this many of a timm network's last blocks.
        finetune_epochs: Before the autoencoder's encoder is frozen, fine-tune it on the training cases for this many
            epochs. A sweep's trials share it. There are then no inner folds: the encoder knows their labels.
        head: What turns the features into a class: one of ours, or your own.
        mirror: Learn from each scan's mirror image too, and average the answers for the two.
        second_look: Crop this many slices around the first head's evidence, for a second head to classify.
        decoder: After a patches, lesions or atlas head, train a decoder to outline. Without one, a region is grown.
        inner_folds: With a frozen encoder, this many heads each leave out a part of the training patients. Their
            answers on those parts choose the epoch and fit the calibration, and their mean is the model.
        learning_rate: The peak of Adam's rate, which warms up and then follows a cosine down.
        encoder_learning_rate: For a timm network, or your own encoder, when it is fine-tuned.
        dropout: On the recurrent heads' input, every DenseNet convolution, and the patch head's hidden layer.
        weight_decay: The L2 penalty.
        label_smoothing: Of the cross-entropy.
        patience: Stop after this many validations with no better loss.
        settling: The share of the epochs that pass before any can be kept. On a small validation set, an early epoch
            often looks best by luck.
        sensitivity: Set the threshold for this sensitivity. Without it, sensitivity and specificity are balanced.
    """

    encoder: CustomEncoder | str = AUTOENCODER
    autoencoder: Autoencoder | None = None
    weights: Path | None = None
    depths: list[int] | None = None
    finetune: bool = False
    finetune_blocks: int | None = None
    finetune_epochs: int = 0
    head: HeadName | CustomHead = "densenet"
    mirror: bool = False
    second_look: int = 0
    decoder: bool = True
    inner_folds: int = 5
    learning_rate: float = 2e-3
    encoder_learning_rate: float = 5e-5
    dropout: float = 0.0
    weight_decay: float = 1e-4
    label_smoothing: float = 0.1
    patience: int = 30
    settling: float = 0.0
    sensitivity: float | None = None

    def __post_init__(self) -> None:
        require(self, "model", "finetune_epochs", low=0)
        if self.finetune or self.encoder != AUTOENCODER:
            self.finetune_epochs = 0
        elif self.finetune_epochs:
            self.inner_folds = 1
        super().__post_init__()
        require_choices(self, "model")
        require(self, "model", "finetune_blocks", "inner_folds", "patience", "depths", low=1)
        require(self, "model", "second_look", "learning_rate", "encoder_learning_rate", "weight_decay", low=0)
        require(self, "model", "dropout", "label_smoothing", "settling", low=0, high=0.95)
        require(self, "model", "sensitivity", low=0.01, high=0.999)
        if not isinstance(self.encoder, CustomEncoder | str):
            raise InputError(
                "--model.encoder must be a timm network's name or an instance of a CustomEncoder subclass."
            )
        if not isinstance(self.head, CustomHead | str):
            raise InputError("--model.head must be a head's name or an instance of a CustomHead subclass.")
        if self.second_look and not (isinstance(self.head, str) and HEADS[self.head].reads_patches):
            raise InputError("A second look crops around a patches, lesions or atlas head. Pass --model.second_look 0.")
        if self.head == "atlas" and self.finetune:
            raise InputError("The atlas head compares frozen features. Pass --model.finetune false.")
        from_timm = isinstance(self.encoder, str) and self.encoder != AUTOENCODER
        if self.finetune_blocks and not (self.finetune and from_timm):
            raise InputError("--model.finetune_blocks needs --model.finetune true and a timm network as the encoder.")
        if self.weights and not from_timm:
            raise InputError("--model.weights is for a timm network. An autoencoder's file is --autoencoder.weights.")
        self.autoencoder = (self.autoencoder or Autoencoder()) if self.encoder == AUTOENCODER else None
        self.stage_name = "encoder and head" if self.finetune else "head"
        # A fitted SharedEncoder's contents. A run gives its own, which its trials share.
        self.shared_encoder: dict[str, Any] = {}
        # Fits the second look. A run gives its own, which can resume.
        self.fit_stage: Callable[[NetworkModule, CohortDataModule], object] | None = None

    def open(self, data: CohortDataModule) -> None:
        if data.transform and not (self.finetune or data.copies):
            raise InputError("A frozen encoder sees --data.transform only in --data.copies, which is 0. Raise it.")
        trained = self.autoencoder.trained if self.autoencoder else None
        # A module from a checkpoint was not given its own encoder again.
        encoder = self.network.architecture.encoder if hasattr(self, "network") else self.encoder
        data.open(encoder=encoder if isinstance(encoder, str) else encoder.class_name(), autoencoder=trained)

    def build(self) -> CaseBatches:
        data, split, cohort, self.seed = self.data, self.data.split, self.data.cohort, self.data.seed
        if self.trainer.precision not in HALF:
            raise InputError(f"--trainer.precision must be one of {', '.join(HALF)}: a model's weights are float32.")
        members = [split.train]
        if self.inner_folds > 1 and not self.finetune:
            members = [part for part, _ in inner_folds(split.train, cohort.audit.groups, self.inner_folds, self.seed)]
        elif not split.val:
            raise InputError(
                "Nothing is held out to choose the epoch and calibrate on. Set --data.val above 0, "
                "or freeze the encoder and set --model.inner_folds above 1."
            )
        if untrained := not hasattr(self, "network"):
            self._register_network(self._new_network(len(members)))
        self.network.to(self.trainer.strategy.root_device)
        batches = CaseBatches(
            split.train + split.val, cohort.task.classes, members, data.effective_batch_size, *self._inputs()
        )
        counts = torch.from_numpy(batches.labels[batches.train]).bincount()
        self._class_weights = int(counts.sum()) / len(counts) / counts.clamp(min=1)
        if untrained:
            self._standardise(batches)
        self.train()
        return batches

    def learning_rates(self) -> dict[nn.Module, float]:
        encoder = self.network.encoder if self.network.architecture.pretrained else None
        return {part: self.encoder_learning_rate if part is encoder else self.learning_rate for part in self.children()}

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        # A timm network keeps its own batch statistics: those of a few scans would unsettle it.
        self.network.encoder.train(self.finetune and not self.network.architecture.from_timm)

    def features(self, batch: Batch) -> Tensor:
        """(cases, slices, h, w, width + 1), from the cache if the encoder is frozen."""
        if "features" in batch:
            return batch["features"]
        return nn.utils.rnn.pad_sequence(self.network.sequences(batch["pixels"], batch["lengths"]), batch_first=True)

    def forward(self, features: Tensor) -> Tensor:
        """(cases, members, classes) logits."""
        # On a CPU, a head on a frozen encoder's codes is too small to gain from mixed precision.
        small = features.is_cpu and not (self.finetune or self.readout.head.reads_patches)
        with torch.autocast("cpu", enabled=False) if small else nullcontext():
            return self.readout(features).logits.float()

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        head, features = self.readout.head, self.features(batch)
        head.progress = self.progress
        detached = self.auxiliary and self.progress < head.detached_until
        loss = self._cross_entropy(self(features.detach() if detached else features), batch)
        if self.auxiliary:
            codes, mask = self.readout.standardised(features)
            logits = top_mean(self.auxiliary(codes.flatten(2)).float(), mask.flatten(1), AUXILIARY_SHARE)
            loss = loss + self._cross_entropy(with_negative(logits)[:, None], batch)
        self.log_loss("train_loss", loss, len(features))
        if head.reads_lesions:
            painted, mask = self.readout.standardised(self.features(batch["painted"]))
            return loss + head.detection_loss(painted, mask, patch_means(batch["painted"]["lesions"], mask.shape[2:]))
        return loss

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        if self.trainer.state.fn == "fit":
            self._outputs.append((self._held_out_logits(batch), batch["labels"].cpu()))

    def score_held_out(self) -> FoldResult:
        network, batches, autoencoder = self.network, self.batches, self.autoencoder
        with torch.no_grad():
            logits = torch.cat(
                [self._held_out_logits(batch) for batch in self._eval_batches(batches, batches.held_out)]
            )
        if not logits.isfinite().all():
            raise Diverged(f"The {self.stage_name} diverged. Lower its learning rate.")
        state = self._state() | {"readout": weights_of(self.readout, copy=True), "second": None}
        curves = (autoencoder.curve if autoencoder else []) + self.shared_encoder.get("curve", []) + self.curve
        if network.architecture.second_look:
            from slicewise.lightning_modules.second_look import SecondLook

            second = SecondLook.after(self)
            logits, curves, state["second"] = logits + second.logits, curves + second.curves, second.state["readout"]
        held_out = [batches.cases[index].id for index in batches.held_out]
        return FoldResult(state, held_out, logits, curves, self._hard_negatives())

    @property
    def threshold_from_copies(self) -> bool:
        """Whether a screener has copies from other hospitals, and members that have not learned from them."""
        data, classes = self.data, self.data.cohort.task.classes
        varied = data.augment and data.copies and (data.vary_scanner or data.incidental_findings)
        held_out = self.inner_folds > 1 and not (self.finetune or self.second_look)
        return bool(varied and held_out) and len(classes) == 2 and normal_classes(classes) == classes[:1]

    @torch.no_grad()
    def _hard_negatives(self) -> Tensor | None:
        batches, logits = self.batches, []
        if not (self.threshold_from_copies and isinstance(batches.inputs, FeatureInputs)):
            return None
        for row in set(batches.train) & set(batches.held_out) & set(np.flatnonzero(batches.labels == 0).tolist()):
            batch = batches.inputs.copies_of(batches.cases[row])
            batch["train_mask"] = torch.from_numpy(batches.train_mask[[row] * batches.inputs.copies])
            logits.append(self._held_out_logits(move_data_to_device(batch, self.trainer.strategy.root_device)))
        return torch.cat(logits) if logits else None

    def with_decoder(self, result: FoldResult, cases: Sequence[Case]) -> FoldResult:
        head = HEADS.get(result.state["architecture"]["head"])
        # With a normal class as the positive one, the head's evidence is for the absence of a tumour.
        classes = self.data.cohort.task.classes
        inverted = len(classes) == 2 and classes[1] in normal_classes(classes)
        if "decoder" in result.state or inverted or not (self.decoder and head and head.reads_patches):
            return result
        scorer = self.scorer([replace(result, state=result.state | {"second": None})])
        epochs = sum(point["stage"] == self.stage_name for point in result.curves)
        return replace(result, state=result.state | {"decoder": learn_outlines(scorer, self.data, cases, epochs)})

    def scorer(self, results: Sequence[FoldResult]) -> NetworkScorer:
        states = [result.state for result in results]
        return NetworkScorer(assemble(states, list(map(self._encoder_of, states)), self.scoring_device), cached=True)

    def to_model(self, device: str = "cpu") -> Model:
        # With its own copy of a frozen encoder, it does not follow the module to another device.
        return deepcopy(super().to_model(device))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["network"] = self._state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        state, built = checkpoint["network"], hasattr(self, "network")
        # A head is of use only on the frozen encoder that it learned from.
        if not built or (
            not self.finetune and weights_digest(state["encoder"]) != weights_digest(self._state()["encoder"])
        ):
            self.autoencoder = state["autoencoder"] and Autoencoder().restore(state["autoencoder"])
            self._register_network(Classifier(Architecture(**state["architecture"]), self._encoder_of(state)))
            if built:
                self.batches = self.build()

    def _new_network(self, members: int) -> Classifier:
        shape, autoencoder = self.data.cohort.preprocessing, self.autoencoder
        if autoencoder and not autoencoder.trained:
            autoencoder = self.autoencoder = replace(autoencoder).fit_like(self.trainer, self.data, autoencoder.epochs)
        if autoencoder and self.finetune_epochs and not self.shared_encoder:
            stage, data = SharedEncoder.of(autoencoder, self.data, self.finetune_epochs)
            self.shared_encoder = stage.fit_like(self.trainer, data, stage.epochs).contents()
        (encoder_name, encoder_args), (head_name, head_args) = (
            (part, {}) if isinstance(part, str) else (part.class_name(), part.stored_args())
            for part in (self.encoder, self.head)
        )
        built = Architecture(
            encoder=encoder_name, encoder_args=encoder_args, depths=tuple(sorted(set(self.depths or ()))),
            growth=autoencoder.growth if autoencoder else 0, head=head_name, head_args=head_args, members=members,
            classes=len(self.data.cohort.task.classes), modalities=len(shape.modalities), size=shape.size,
            max_slices=shape.max_slices, dropout=self.dropout, second_look=self.second_look, mirror=self.mirror,
            mirror_axis=0 if shape.plane == "sagittal" else 3,
        )  # fmt: skip
        stored = self.shared_encoder.get("encoder") or (
            weights_of(autoencoder.network.encoder) if autoencoder else None
        )
        encoder = built.encoder_with(stored) if stored else self.pretrained_encoder(built)
        if built.custom_encoder:
            # Each process has made its own, perhaps with other random weights.
            encoder.load_state_dict(self.trainer.strategy.broadcast(weights_of(encoder)))
            built.require_rebuildable(encoder)
        torch.manual_seed(self.seed)
        # The head's copies get all of its arguments, and the model file only those that name no file.
        whole = replace(built, head_args=self.head.init_args()) if isinstance(self.head, CustomHead) else built
        network = Classifier(whole, deepcopy(encoder) if self.finetune else encoder)
        network.architecture = built
        return network

    def _register_network(self, network: Classifier) -> None:
        """Register the parts that learn. A frozen encoder is shared, and stays out of the optimiser and checkpoints."""
        self.network: Classifier
        object.__setattr__(self, "network", network)
        self.readout, self.auxiliary, built = network.readout, None, network.architecture
        if self.finetune:
            self.backbone = network.encoder.requires_grad_(self.finetune_blocks is None)
            for layer in self.backbone.last_blocks(self.finetune_blocks) if self.finetune_blocks else ():  # type: ignore[operator]
                layer.requires_grad_()
            if built.max_slices > 1 and not self.readout.head.reads_patches:
                # Behind an untrained head the encoder gets no clear signal, so a few slices must show the class too.
                self.auxiliary = nn.Linear(self.readout.width, scored_classes(built.classes))

    def _state(self) -> dict[str, Any]:
        """All but the readout. A frozen timm network's weights are left out."""
        own = self.finetune or not self.network.architecture.from_timm
        return {
            "architecture": asdict(self.network.architecture),
            "encoder": weights_of(self.network.encoder, copy=True) if own else None,
            "autoencoder": self.autoencoder and self.autoencoder.contents(),
        }

    def _encoder_of(self, state: dict[str, Any]) -> Encoder:
        built = Architecture(**state["architecture"])
        if not state["encoder"]:
            return self.pretrained_encoder(built)
        make = partial(built.encoder_with, state["encoder"])
        # Folds with the same frozen encoder of the user's share it, so that a model stores it and runs it once.
        shared = built.pretrained and not self.finetune and hasattr(self, "data")
        return self.data.cohort.once((built.encoder, weights_digest(state["encoder"])), make) if shared else make()

    def pretrained_encoder(self, built: Architecture) -> Encoder:
        """A timm network with its published weights, or the user's own, once for all folds and trials."""
        source = Path(self.weights).expanduser() if self.weights else isinstance(self.encoder, str) or self.encoder
        make, key = partial(built.new_encoder, deepcopy(source)), (built.encoder, built.depths, self.weights)
        return self.data.cohort.once(key, make) if hasattr(self, "data") else make()

    def _inputs(self) -> tuple[Inputs, Inputs | None]:
        """What loads a batch's cases, and what loads their painted lesions if the head learns from those."""
        data, built = self.data, self.network.architecture
        slices = data.slice_inputs(self.finetune or data.copies > 0, built.mirror_axis if built.mirror else None)
        inputs = slices if self.finetune else encoded(slices, "slices", self.network, data, self.trainer)
        if not self.readout.head.reads_lesions:
            return inputs, None
        painter = Painter(data.cohort.pixels, len(data.cohort.cases))
        painted = replace(slices, pixels=painter.pixels, augment=None, mirror_axis=None)
        source = painted if self.finetune else encoded(painted, "painted lesions", self.network, data, self.trainer)
        return inputs, partial(painter.marked, source)

    def _eval_batches(self, batches: CaseBatches, rows: Sequence[int]) -> Iterator[Batch]:
        """Those cases with no augmentation, outside the Trainer's loops."""
        device = self.trainer.strategy.root_device
        self.network.to(device).eval()
        return (move_data_to_device(batches[step], device) for step in in_order(rows, batches.batch_size))

    @torch.no_grad()
    def _standardise(self, batches: CaseBatches) -> None:
        cases = batches.train[:: 1 + len(batches.train) // STANDARDISING_CASES]

        def sample() -> Iterator[Tensor]:
            return map(self.features, self._eval_batches(batches, cases))

        flat = (features.flatten(0, 3) for features in sample())
        rows = [each[np.random.default_rng(0).permutation(len(each))[:STANDARDISING_ROWS]] for each in flat]
        self.readout.standardise_by(torch.cat(rows))
        self.readout.head.fit_statistics(lambda: map(self.readout.standardised, sample()))

    def _cross_entropy(self, logits: Tensor, batch: Batch) -> Tensor:
        """Of (cases, members, classes) logits. `train_mask` says which members learn from each case."""
        labels = batch["labels"][:, None].expand(logits.shape[:2])
        smoothing, weights = self.label_smoothing, self._class_weights.to(labels.device)[labels]
        losses = cross_entropy(logits.transpose(1, 2), labels, reduction="none", label_smoothing=smoothing)
        return (losses * weights * batch["train_mask"]).sum() / batch["train_mask"].sum().clamp(min=1)

    def _held_out_logits(self, batch: Batch) -> Tensor:
        """(cases, classes), from the members that never learned from each case, and over its mirror image."""
        self.readout.head.progress, unseen = 1.0, ~batch["train_mask"][..., None]
        logits = self(self.features(batch)).unflatten(0, (len(unseen), -1)).mean(1)
        return ((logits * unseen).sum(1) / unseen.sum(1)).cpu()
