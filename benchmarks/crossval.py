"""From cold files to a cross-validated screening model, beside MONAI's 3D DenseNet-121 on the same folds."""

import json
from pathlib import Path

from benchmarks.measuring import Row, python, row, scratch

FOLDS, PEER_EPOCHS = 5, 8


def rows(data: Path, peer_folds: int = FOLDS, peer_epochs: int = PEER_EPOCHS) -> list[Row]:
    """Whole processes. With fewer `peer_folds`, the peer's time in training is scaled up to all of them."""
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    manifest = data / "hemispheres" / "manifest.csv"
    with scratch() as folder:
        flags = ("--data.root", manifest, "--folds", FOLDS, "--out", folder / "run")
        ours = python("cli.py", "crossval", "--config", "pretrained/screening.yaml", *flags)
        predictions = folder / "run" / "predictions.csv"
        theirs = python("-m", "benchmarks.crossval_peer", manifest, predictions, peer_folds, peer_epochs)
        answers = pd.read_csv(predictions, dtype={"case": str}).set_index("case")
    peer = json.loads(next(line for _, line in reversed(theirs.lines) if line.startswith("{")))
    scored = answers.loc[list(peer["scores"])]
    truth = scored["label"] == "tumour"
    note = (
        f"AUC on {len(scored)} cases: the peer {roc_auc_score(truth, list(peer['scores'].values())):.3f}, "
        f"slicewise {roc_auc_score(truth, scored['p_tumour']):.3f}."
    )
    if peer_folds < FOLDS:
        theirs = theirs._replace(seconds=theirs.seconds + peer["training_seconds"] * (FOLDS / peer_folds - 1))
        note += f" The peer's time is an estimate, scaled up from {peer_folds} of {FOLDS} folds."
    return [row("Cold files to a cross-validated screening model", "MONAI 3D DenseNet-121", theirs, ours, note)]
