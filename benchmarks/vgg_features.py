"""VGG-11's features of a whole scan, beside the paper's slice-by-slice torchvision loop. Linux only.

python -m benchmarks.vgg_features DATA

The weights are random, which changes neither side's speed and needs no download.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks.measuring import CORES, Measured, Row, apart, brats_files, row, scratch, so_far, table
from slicewise.imaging.orientation import canonical
from slicewise.imaging.readers import read_scan
from slicewise.imaging.slicing import in_view

# From a (slices, rows, columns) scan to its features.
Encode = Callable[[np.ndarray], np.ndarray]


def rows(data: Path) -> list[Row]:
    """One row, for the first T1ce scan in the data folder's `brats`, with both sides on every core."""
    scan = brats_files(data)[0]
    with scratch() as folder:
        apart(_write_weights, weights := folder / "vgg11.pth")
        (theirs, plain), (ours, fast) = (apart(_measure, side, weights, scan) for side in (paper_loop, slicewise_side))
    cosine = torch.cosine_similarity(torch.tensor(plain).double(), torch.tensor(fast).double()).min()
    error = np.abs(fast - plain).max() / plain.max()
    note = f"the least cosine of {len(fast)} slices is {cosine:.6f}, and the largest relative error {error:.0e}."
    return [row("VGG-11 features of a whole scan", "torchvision, slice by slice", theirs, ours, note)]


def paper_loop(weights: Path) -> Encode:
    """The paper's steps in plain torchvision."""
    from torchvision.models import vgg11
    from torchvision.transforms.functional import normalize, resize

    with torch.device("meta"):
        network = vgg11().eval()
    network.load_state_dict(torch.load(weights, weights_only=True, mmap=True), assign=True)

    @torch.inference_mode()
    def one(pixels: np.ndarray) -> np.ndarray:
        grey = torch.tensor(np.array(pixels, np.float32))
        picture = torch.zeros(3, 224, 224)
        picture[0] = resize(((grey - grey.min()) / (grey.max() - grey.min() or 1))[None], [224, 224])[0]
        maps = network.features(normalize(picture, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None])
        return network.classifier[:2](maps.flatten(1))[0].numpy()

    return lambda voxels: np.array([one(pixels) for pixels in voxels])


def slicewise_side(weights: Path) -> Encode:
    """Method 4, as `predict` runs it."""
    from slicewise.imaging.tumour_slices import pictures
    from slicewise.networks.imagenet import ImageNetEncoder

    encoder = ImageNetEncoder("vgg11", torch.load(weights, weights_only=True, mmap=True))
    return lambda voxels: encoder(pictures(voxels, voxels, 4, 224))


def _write_weights(path: Path) -> None:
    from torchvision.models import vgg11

    torch.manual_seed(0)
    torch.save(vgg11().state_dict(), path)


def _measure(side: Callable[[Path], Encode], weights: Path, scan: Path) -> tuple[Measured, np.ndarray]:
    torch.set_num_threads(CORES)
    encode, voxels = side(weights), in_view(canonical(read_scan(scan)), "axial").voxels
    start = perf_counter()
    features = encode(voxels)
    return so_far(perf_counter() - start), features


if __name__ == "__main__":
    print(table(rows(Path(sys.argv[1]))))
