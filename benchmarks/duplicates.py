"""How many edited copies of real pictures are found, and how many false ones. Prints a table of docs/results.md.

python -m benchmarks.duplicates DATA

The settings were chosen on away-typing and on half of figshare's patients. Copies are made of the other half.
"""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from time import process_time
from zlib import crc32

import numpy as np
from jsonargparse import auto_cli
from PIL import Image, ImageDraw, ImageOps

from slicewise.cohorts.layouts import open_cohort
from slicewise.imaging.fingerprint import fingerprints, matches
from slicewise.imaging.readers.planes import picture_scan

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def framed(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """From a line of one pixel to a margin of a tenth, grey to white."""
    return ImageOps.expand(picture, int((picture.width / 10) ** rng.random()), int(rng.choice([160, 255, 255])))


def lettered(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Three lines in each of two to four corners, over the head if it is there."""
    picture = picture.copy()
    size, draw = max(8, int(picture.height * rng.uniform(0.025, 0.04))), ImageDraw.Draw(picture)
    corners = [(x, y, side + end) for x, side in ((3, "l"), (-3, "r")) for y, end in ((3, "a"), (-3, "d"))]
    for corner in rng.permutation(4)[: rng.integers(2, 5)]:
        x, y, anchor = corners[corner]
        text = "ST MARY 1.5T\nTR 500 TE 14\nIm 12/24"
        draw.text((x % picture.width, y % picture.height), text, 255, anchor=anchor, font_size=size)
    return picture


def cut(picture: Image.Image, shares: np.ndarray) -> Image.Image:
    """Without these shares of its left, top, right and bottom."""
    return ImageOps.crop(picture, tuple(np.rint(shares * np.tile(picture.size, 2)).astype(int).tolist()))


def turned(picture: Image.Image, degrees: float) -> Image.Image:
    return picture.rotate(degrees, Image.Resampling.BILINEAR)


def filled(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Turned, on its own canvas or on one that holds it whole, with white or grey in the corners."""
    whole, fill = bool(rng.integers(2)), int(rng.choice([128, 255, 255]))
    return picture.rotate(rng.uniform(-10, 10), Image.Resampling.BILINEAR, whole, fillcolor=fill)


def resaved(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Squeezed into a square, as sets for training are, and compressed."""
    side = int(rng.choice([224, 256, 300]))
    picture.resize((side, side)).save(stream := BytesIO(), "JPEG", quality=int(rng.integers(60, 90)))
    return Image.open(stream)


EDITS: dict[str, Edit] = {
    "A frame": framed,
    "Corner text": lettered,
    "0 to 10% cut off each side": lambda picture, rng: cut(picture, rng.uniform(0, 0.1, 4)),
    "10% cut off every side": lambda picture, _: cut(picture, np.full(4, 0.1)),
    "A turn of 0 to 10 degrees": lambda picture, rng: turned(picture, rng.uniform(-10, 10)),
    "A turn of 10 degrees": lambda picture, rng: turned(picture, rng.choice([-10, 10])),
    "A turn, crop, text and frame": lambda picture, rng: framed(
        lettered(cut(turned(picture, rng.uniform(-10, 10)), rng.uniform(0, 0.1, 4)), rng), rng
    ),
    "A turn with white or grey corners": filled,
}


def marks(picture: Image.Image) -> np.ndarray:
    return fingerprints(picture_scan(np.asarray(picture.convert("L"))[None]))


def pairs(a: list[np.ndarray], b: list[np.ndarray]) -> set[tuple[int, int]]:
    """The pictures that match, given each one's fingerprints."""
    ours, theirs = (np.repeat(range(len(side)), list(map(len, side))).tolist() for side in (a, b))
    return {(ours[i], theirs[j]) for i, j in matches(np.concatenate(a), np.concatenate(b))}


def main(data: Path) -> None:
    """Hide copies among all of figshare and web-screening, and search the lot at once."""
    figshare, web = (open_cohort(data / name).cases for name in ("figshare", "web-screening"))
    files, rng = [case.images["image"] for case in figshare + web], np.random.default_rng(1)
    start = process_time()
    found = [marks(Image.open(file)) for file in files]
    print(f"Reading and fingerprints: {1000 * (process_time() - start) / len(files):.0f} ms a picture")
    print(
        "figshare slices in which a frame, filled corners or text were found:",
        sum(len(each) > 2 for each in found[: len(figshare)]),
    )
    held_out = [index for index, case in enumerate(figshare) if crc32(case.patient.encode()) % 2]
    sets = rng.choice(held_out, 150, replace=False).tolist(), range(len(figshare), len(files))
    start = process_time()
    pairs(found, found)
    print(f"Searching {len(found)} pictures: {process_time() - start:.1f} s")
    sources, cells = list(range(len(files))), {}
    for name, edit in EDITS.items():
        for column, (originals, again) in enumerate((each, again) for each in sets for again in (False, True)):
            cells[name, column] = range(len(found), len(found) + len(originals))
            copies = (edit(Image.open(files[index]).convert("L"), rng) for index in originals)
            found += [marks(resaved(copy, rng) if again else copy) for copy in copies]
            sources += originals
    start = process_time()
    same = pairs(found, found)
    print(f"Searching {len(found)} pictures: {process_time() - start:.1f} s")
    # As `test` does: each copy must match its original itself, with no other copy as a link.
    recognised = pairs(found, found[: len(files)])
    print("| Copies found | figshare | re-saved | web-screening | re-saved |")
    for name in EDITS:
        hits = ([(i, sources[i]) in recognised for i in cells[name, c]] for c in range(4))
        print(f"| {name} | {' | '.join(f'{sum(each)} of {len(each)}' for each in hits)} |")
    # The web's pictures have no IDs, and some are copies of each other.
    patients = [case.patient for case in figshare] + ["web"] * len(web)
    print("Matches between patients:", sum(patients[sources[i]] != patients[sources[j]] for i, j in same | recognised))


if __name__ == "__main__":
    auto_cli(main)
