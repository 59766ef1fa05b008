"""The peer's preprocessing and loading, after MONAI's tutorials."""

from collections.abc import Sequence
from typing import Any

from monai import transforms
from monai.data import DataLoader, Dataset

from benchmarks.measuring import CORES


def preprocessing(shape: Sequence[int]) -> list[Any]:
    """From a file to a (1, X, Y, Z) tensor of that shape."""
    return [
        transforms.LoadImage(ensure_channel_first=True),
        transforms.Orientation("RAS", labels=None),
        transforms.CropForeground(),
        transforms.ScaleIntensityRangePercentiles(0, 99, 0, 1, clip=True),
        transforms.Resize(shape),
    ]


def loader(dataset: Dataset, batch_size: int, workers: int = CORES, shuffle: bool = False) -> DataLoader:
    """With workers that are forked once and kept."""
    kept = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    return DataLoader(dataset, workers, batch_size=batch_size, shuffle=shuffle, **kept)
