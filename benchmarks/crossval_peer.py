"""python -m benchmarks.crossval_peer MANIFEST PREDICTIONS FOLDS EPOCHS: a 3D DenseNet-121 on a run's folds."""

import json
import sys
from pathlib import Path
from time import perf_counter

import pandas as pd
import torch
from monai.data import CacheDataset
from monai.networks.nets import DenseNet121
from monai.transforms import Compose
from torch import Tensor

from benchmarks.measuring import CORES
from benchmarks.monai_side import preprocessing

SHAPE, BATCH, LEARNING_RATE = (64, 96, 32), 4, 1e-4


def trained(volumes: Tensor, labels: Tensor, epochs: int) -> DenseNet121:
    """A fresh network, after those epochs."""
    network = DenseNet121(spatial_dims=3, in_channels=1, out_channels=2)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(volumes[batch]), labels[batch]).backward()
            optimiser.step()
    return network.eval()


def main(manifest: str, predictions: str, folds: str, epochs: str) -> None:
    """Print each tested case's probability of a tumour, and the time that the folds took."""
    torch.manual_seed(0)
    images = pd.read_csv(manifest, dtype=str).set_index("case")["image"]
    cases = pd.read_csv(predictions, dtype=str)
    files = [str(Path(manifest).parent / images[case]) for case in cases["case"]]
    cached = CacheDataset(files, Compose(preprocessing(SHAPE)), num_workers=CORES, progress=False)
    volumes = torch.stack([cached[index].as_tensor() for index in range(len(files))])
    labels = torch.tensor((cases["label"] == "tumour").to_numpy()).long()

    start, scores = perf_counter(), dict[str, float]()
    for fold in sorted(set(cases["fold"]))[: int(folds)]:
        tested = torch.tensor((cases["fold"] == fold).to_numpy())
        network = trained(volumes[~tested], labels[~tested], int(epochs))
        with torch.no_grad():
            answers = torch.cat([network(batch).softmax(1)[:, 1] for batch in volumes[tested].split(BATCH)])
        scores.update(zip(cases["case"][tested.numpy()], answers.tolist(), strict=True))
    print(json.dumps({"scores": scores, "training_seconds": perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
