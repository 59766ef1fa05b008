"""VGG-11's features of a whole scan, beside the paper's slice-by-slice torchvision loop. Linux only.

python -m benchmarks.vgg_features DATA [--cores 1]

The weights are random, which changes neither side's speed and needs no download.
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch

from slicewise.imaging.orientation import canonical
from slicewise.imaging.readers import read_scan
from slicewise.imaging.slicing import in_view

# From a (slices, rows, columns) scan to its features.
Encode = Callable[[np.ndarray], np.ndarray]


def rows(data: Path, cores: int = 1) -> list[dict[str, Any]]:
    """One row: `path`, `peer`, `peer_seconds`, `our_seconds`, peak `peer_mb` and `our_mb`, and `least_cosine`.

    Args:
        data: A folder that holds BraTS cases. The first one's T1ce is used.
        cores: How many each side may use.
    """
    from torchvision.models import vgg11

    scan, found = min(data.rglob("*_t1ce.nii*")), {}
    with TemporaryDirectory() as folder:
        torch.manual_seed(0)
        torch.save(vgg11().state_dict(), weights := Path(folder) / "vgg11.pth")
        for name, side in (("peer", paper_loop), ("our", slicewise_side)):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                found[name] = pool.submit(_measure, side, weights, scan, cores).result()
    theirs, ours = (torch.from_numpy(found[name].pop("features")).double() for name in ("peer", "our"))
    row = {"path": f"VGG-11 features of {len(ours)} slices", "peer": "torchvision, slice by slice"}
    row |= {f"{name}_{measure}": value for name in found for measure, value in found[name].items()}
    return [row | {"least_cosine": float(torch.cosine_similarity(theirs, ours).min())}]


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


def _measure(side: Callable[[Path], Encode], weights: Path, scan: Path, cores: int) -> dict[str, Any]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    torch.set_num_threads(cores)
    encode, voxels = side(weights), in_view(canonical(read_scan(scan)), "axial").voxels
    start = perf_counter()
    features = encode(voxels)
    seconds = perf_counter() - start
    kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return {"features": features, "seconds": seconds, "mb": kilobytes / 1024}


if __name__ == "__main__":
    from jsonargparse import auto_cli

    for row in auto_cli(rows):
        print(*(f"{key}: {value}" for key, value in row.items()), sep="\n")
        print(f"ratio: {row['peer_seconds'] / row['our_seconds']:.1f}x")
