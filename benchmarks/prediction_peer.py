"""python -m benchmarks.prediction_peer MODEL.ckpt SCAN...: how a one-fold model would be applied without `predict`."""

import sys

import torch
from monai.data import Dataset
from monai.transforms import Compose
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor, nn

from benchmarks.measuring import CORES
from benchmarks.monai_side import loader, preprocessing
from slicewise.networks.classifier import Architecture, Classifier


def with_plain_layers(network: nn.Module) -> None:
    """Put PyTorch's own linear layers back."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.__class__ = nn.Linear


class Predictor(LightningModule):
    """The model file's network, with timm's own encoder where it has a pretrained one."""

    def __init__(self, path: str) -> None:
        super().__init__()
        stored = torch.load(path, weights_only=True)["scorer"]
        (fold,) = stored["folds"]
        built = Architecture(**fold["architecture"])
        self.classifier = Classifier(built, built.new_encoder())
        self.classifier.encoder.load_state_dict(stored["encoders"][0])
        self.classifier.readout.load_state_dict(fold["readout"])
        with_plain_layers(self)

    def predict_step(self, volume: Tensor) -> Tensor:
        slices = volume.as_subclass(Tensor)[0].permute(3, 0, 2, 1).flip(2, 3)
        views = [slices, slices.flip(3)] if self.classifier.architecture.mirror else [slices]
        return self.classifier(torch.cat(views), [len(slices)] * len(views)).logits.mean((0, 1)).softmax(0)


def main(path: str, *scans: str) -> None:
    """Print each scan's probabilities."""
    module = Predictor(path)
    built = module.classifier.architecture
    dataset = Dataset(scans, Compose(preprocessing((*built.size[::-1], built.max_slices))))
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False, enable_checkpointing=False)
    print(trainer.predict(module, loader(dataset, 1, CORES if len(scans) > 1 else 0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
