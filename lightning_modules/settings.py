"""The `model` and `autoencoder` sections of a recipe."""

from dataclasses import dataclass
from pathlib import Path

from slicewise.errors import InputError, require
from slicewise.networks.classifier import AUTOENCODER
from slicewise.networks.heads import HEADS, HeadName


@dataclass
class ModelSettings:
    """The network, and how it learns. A forest reads only encoder, weights, inner_folds and sensitivity.

    Args:
        encoder: "autoencoder" for the paper's DenseNet, or any timm network, such as resnet18.a1_in1k.
        weights: A file with a timm network's weights, for a machine that cannot download them.
        depths: After which of a timm network's blocks its features are read, counting from 1. Without it, the last.
        finetune: Train the encoder with the head. If not, its features are computed once.
        finetune_blocks: Train only this many of a timm network's last blocks.
        head: What turns the features into a class.
        mirror: Learn from each scan's mirror image too, and average the answers for the two.
        second_look: Crop this many slices around the first head's evidence, for a second head to judge.
        inner_folds: With a frozen encoder, this many heads each leave out a part of the training patients. Their
            answers on those parts choose the epoch and fit the calibration, and their mean is the model.
        learning_rate: The peak of Adam's rate, which warms up and then follows a cosine down.
        encoder_learning_rate: For a timm network that is fine-tuned.
        dropout: On the recurrent heads' input, every DenseNet convolution, and the patch head's hidden layer.
        weight_decay: The L2 penalty.
        label_smoothing: Of the cross-entropy.
        patience: Stop after this many epochs with no better validation loss.
        settling: The share of the epochs that pass before any can be kept. On a small validation set, an early epoch
            often looks best by luck.
        sensitivity: Set the threshold for this sensitivity. Without it, sensitivity and specificity are balanced.
    """

    encoder: str = AUTOENCODER
    weights: Path | None = None
    depths: list[int] | None = None
    finetune: bool = False
    finetune_blocks: int | None = None
    head: HeadName = "densenet"
    mirror: bool = False
    second_look: int = 0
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
        for name in ("finetune_blocks", "inner_folds", "patience"):
            require(f"model.{name}", getattr(self, name), low=1)
        for name in ("second_look", "learning_rate", "encoder_learning_rate", "weight_decay"):
            require(f"model.{name}", getattr(self, name), low=0)
        for name in ("dropout", "label_smoothing", "settling"):
            require(f"model.{name}", getattr(self, name), low=0, high=0.95)
        for depth in self.depths or ():
            require("model.depths", depth, low=1)
        require("model.sensitivity", self.sensitivity, low=0.01, high=0.999)
        if self.second_look and not HEADS[self.head].reads_patches:
            raise InputError(f"The {self.head} head has no patches to crop around. Pass --model.second_look 0.")
        if self.head == "atlas" and self.finetune:
            raise InputError("The atlas head compares frozen features. Pass --model.finetune false.")
        if self.finetune_blocks and not (self.finetune and self.encoder != AUTOENCODER):
            raise InputError("--model.finetune_blocks needs --model.finetune true and a timm network as the encoder.")


@dataclass
class AutoencoderSettings:
    """The DenseNet autoencoder, which is trained first where it is the encoder.

    Args:
        weights: The model.ckpt of an `autoencoder.yaml` run, to use in place of training one.
        growth: Channels that each dense layer adds.
        epochs: At most.
        slices_per_epoch: An epoch is a random sample of at most this many slices.
        batch_size: Slices a step, on each device.
        learning_rate: The peak of Adam's rate.
        dropout: On every DenseNet convolution.
        weight_decay: The L2 penalty.
        patience: Stop after this many epochs with no better validation loss.
    """

    weights: Path | None = None
    growth: int = 8
    epochs: int = 6
    slices_per_epoch: int = 2048
    batch_size: int = 32
    learning_rate: float = 4e-3
    dropout: float = 0.0
    weight_decay: float = 0.0
    patience: int = 10

    def __post_init__(self) -> None:
        for name in ("epochs", "patience"):
            require(f"autoencoder.{name}", getattr(self, name), low=1)
        for name in ("batch_size", "slices_per_epoch"):
            require(f"autoencoder.{name}", getattr(self, name), low=2)
        for name in ("learning_rate", "weight_decay"):
            require(f"autoencoder.{name}", getattr(self, name), low=0)
        require("autoencoder.growth", self.growth, low=2, high=64)
        require("autoencoder.dropout", self.dropout, low=0, high=0.95)
