"""From BraTS files to training tensors: the first time, and from a warm cache with augmentation."""

from pathlib import Path

from benchmarks.measuring import CORES, Measured, Row, apart, brats_files, row, scratch, so_far
from benchmarks.radiomics.sides import seconds

SIDE, SLICES, BATCH, EPOCHS = 96, 24, 8, 5


def rows(data: Path) -> list[Row]:
    """Seconds a scan, after the imports."""
    files = brats_files(data)
    with scratch() as folder:
        theirs, ours = apart(_monai, files, folder), apart(_slicewise, files)
    return [
        row("BraTS file to training tensor, cold, a scan", "MONAI transforms", theirs[0], ours[0]),
        row("An epoch's data from a warm cache, a scan", "MONAI PersistentDataset", theirs[1], ours[1]),
    ]


def _monai(files: list[Path], folder: Path) -> tuple[Measured, Measured]:
    from monai import transforms
    from monai.data import Dataset, PersistentDataset

    from benchmarks.monai_side import loader, preprocessing
    from slicewise.datamodules.augmentation import GAIN, ROTATION, SCALING, SHIFT

    shape, names = (SIDE, SIDE, SLICES), list(map(str, files))
    plain = loader(Dataset(names, transforms.Compose(preprocessing(shape))), 1)
    cold = so_far(seconds(lambda: list(plain)) / len(files))

    turn, shift, scale = (0, 0, ROTATION), (SHIFT * SIDE,) * 2, (SCALING,) * 2
    augmentation = [
        transforms.RandFlip(0.5, 0),
        transforms.RandAffine(1, turn, None, shift, scale, spatial_size=shape, padding_mode="zeros", cache_grid=True),
        transforms.RandScaleIntensity(GAIN, 1),
    ]
    cached = PersistentDataset(names, transforms.Compose(preprocessing(shape) + augmentation), folder / "monai")

    def epoch(workers: int) -> float:
        batches = loader(cached, BATCH, workers, shuffle=True)
        list(batches)
        return seconds(lambda: list(batches), EPOCHS)

    return cold, so_far(min(epoch(CORES), epoch(0)) / len(files))


def _slicewise(files: list[Path]) -> tuple[Measured, Measured]:
    import numpy as np

    from slicewise.cohorts.cohort import Case
    from slicewise.datamodules.augmentation import Augmentation
    from slicewise.datamodules.datasets import SliceInputs
    from slicewise.imaging.preprocessing import Preprocessing, cached_pixels, slices_key
    from slicewise.imaging.readers import digest
    from slicewise.parallel import in_parallel

    settings, rng = Preprocessing(("t1ce",), (SIDE, SIDE), SLICES), np.random.default_rng(0)
    cases, keys = [Case(str(file), str(file), None, {"t1ce": file}) for file in files], {}

    def pixels(case: Case) -> np.ndarray:
        if case.id not in keys:
            keys[case.id] = slices_key({"t1ce": digest(case.images["t1ce"])}, settings)
        return cached_pixels(case.images, keys[case.id], settings)

    inputs = SliceInputs(pixels, settings.modalities, Augmentation(settings.size))
    cold = so_far(seconds(lambda: list(in_parallel(lambda case: inputs.one(case, None), cases))) / len(files))
    batches = [cases[start : start + BATCH] for start in range(0, len(cases), BATCH)]
    return cold, so_far(seconds(lambda: [inputs(batch, rng) for batch in batches], EPOCHS) / len(files))
