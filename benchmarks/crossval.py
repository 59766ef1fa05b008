"""From cold files to a cross-validated screening model, beside two scripts that a user might write."""

import json
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import Measured, Row, python, row, scratch

FOLDS, PEER_EPOCHS = 5, 8
PATH = "Cold files to a cross-validated screening model"
# Like the peers, this gives probabilities alone.
QUICK = "--data.copies 0 --trainer.max_epochs 12 --data.max_slices 12 --model.decoder false --report false"


def rows(data: Path, peer_folds: int = FOLDS, peer_epochs: int = PEER_EPOCHS) -> list[Row]:
    """Whole processes. With fewer `peer_folds`, the DenseNet's time in training is scaled up to all of them."""
    manifest = data / "hemispheres" / "manifest.csv"
    with scratch() as folder:
        full, full_answers = _ours(manifest, folder)
    with scratch() as folder:
        quick, quick_answers = _ours(manifest, folder, *QUICK.split())
        given = (manifest, folder / "run" / "predictions.csv")
        pooled = python("-m", "benchmarks.features_peer", *given)
        dense = python("-m", "benchmarks.crossval_peer", *given, peer_folds, peer_epochs)
    table = []
    for name, theirs in (("MONAI 3D DenseNet-121", dense), ("timm features, pooled", pooled)):
        peer = json.loads(next(line for _, line in reversed(theirs.lines) if line.startswith("{")))
        unrun = peer.get("training_seconds", 0) * (FOLDS / peer_folds - 1)
        for path, ours, answers in ((PATH, full, full_answers), ("The same, quick", quick, quick_answers)):
            scored = answers.loc[list(peer["scores"])]
            areas = [
                roc_auc_score(scored["label"] == "tumour", each)
                for each in ([*peer["scores"].values()], scored["p_tumour"])
            ]
            note = f"AUC on {len(scored)} cases: {name} {areas[0]:.3f}, slicewise {areas[1]:.3f}."
            note += f" The peer's time is scaled up from {peer_folds} of {FOLDS} folds." * bool(unrun)
            table.append(row(path, name, theirs._replace(seconds=theirs.seconds + unrun), ours, note))
    return table


def _ours(manifest: Path, folder: Path, *flags: str) -> tuple[Measured, pd.DataFrame]:
    given = ("--data.root", manifest, "--folds", FOLDS, "--out", folder / "run", *flags)
    measured = python("cli.py", "crossval", "--config", "pretrained/screening.yaml", *given)
    return measured, pd.read_csv(folder / "run" / "predictions.csv", dtype={"case": str}).set_index("case")
