"""python -m benchmarks.features_peer MANIFEST PREDICTIONS: frozen timm features and a pooled head, on a run's folds."""

import json
import sys
from pathlib import Path

import pandas as pd
import timm
import torch
from monai.data import DataLoader, Dataset
from monai.transforms import Compose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.monai_side import preprocessing

ENCODER, SHAPE = "vit_small_patch14_reg4_dinov2.lvd142m", (98, 196, 24)


@torch.inference_mode()
def main(manifest: str, predictions: str) -> None:
    """Print each case's probability of a tumour, from the mean and the maximum of its slices' features."""
    images = pd.read_csv(manifest, dtype=str).set_index("case")["image"]
    cases = pd.read_csv(predictions, dtype=str)
    files = [str(Path(manifest).parent / images[case]) for case in cases["case"]]
    network = timm.create_model(ENCODER, pretrained=True, num_classes=0, img_size=SHAPE[:2]).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    rows = []
    for volume in DataLoader(Dataset(files, Compose(preprocessing(SHAPE))), num_workers=1):
        features = network((volume.as_tensor()[0].permute(3, 0, 1, 2) - mean) / std)
        rows.append(torch.cat([features.mean(0), features.amax(0)]))
    head, folds = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)), PredefinedSplit(cases["fold"].astype(int))
    scores = cross_val_predict(head, torch.stack(rows).numpy(), cases["label"], cv=folds, method="predict_proba")
    print(json.dumps({"scores": dict(zip(cases["case"], scores[:, 1].tolist(), strict=True))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
