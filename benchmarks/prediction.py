"""`slicewise predict` beside the same model through `Trainer.predict` with MONAI's transforms: whole processes."""

from itertools import cycle, islice
from pathlib import Path

from benchmarks.measuring import Row, brats_files, python, row, scratch

RECIPES = ("screening.yaml", "pretrained/screening.yaml")
TRAINING_CASES = 10
BARELY = "--trainer.max_epochs 1 --autoencoder.epochs 1 --autoencoder.slices_per_epoch 32 --report false"


def rows(data: Path, scans: int = 100) -> list[Row]:
    """The BraTS scans are repeated up to that number. Neither side keeps anything between scans."""
    files, table = brats_files(data), []
    with scratch() as folder:
        manifest = folder / "manifest.csv"
        lines = [f"{number},{('normal', 'tumour')[number % 2]},{files[number]}" for number in range(TRAINING_CASES)]
        manifest.write_text("\n".join(["patient,label,image", *lines]))
        for number, recipe in enumerate(RECIPES):
            run, split = folder / f"run-{number}", ("--data.test", 0.2, "--data.val", 0.2, "--model.inner_folds", 2)
            python("cli.py", "fit", "--config", recipe, "--data.root", manifest, "--out", run, *split, *BARELY.split())
            for count in (1, scans):
                given = list(islice(cycle(files), count))
                theirs = python("-m", "benchmarks.prediction_peer", run / "model.ckpt", *given)
                ours = python("cli.py", "predict", "--ckpt_path", run / "model.ckpt", *given)
                path = f"`predict`, {'one scan' if count == 1 else f'{count} scans'}, {recipe}"
                table.append(row(path, "Trainer.predict with MONAI", theirs, ours))
    return table
