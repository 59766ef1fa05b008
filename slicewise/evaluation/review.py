"""The review page, and beside it a file of pictures for each case, which the page loads when the case is opened."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import aff2axcodes
from PIL import Image
from skimage.measure import approximate_polygon, find_contours

from slicewise.atomic import replacing
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.labels import EXCLUDE
from slicewise.cohorts.review import COLUMNS
from slicewise.cohorts.tables import FORMULA
from slicewise.evaluation.pages import inline, write_page
from slicewise.evaluation.results import Results
from slicewise.imaging.cache import cache_key
from slicewise.imaging.foreground import sample
from slicewise.imaging.resampling import resample
from slicewise.imaging.scan import Scan
from slicewise.imaging.slicing import Slices
from slicewise.inference.evidence import Evidence
from slicewise.inference.picture import COLOURS, FAINT, HEAT, OPPOSITE

PAGE, PICTURES = "review.html", "review"
LEVELS = np.linspace(0, 1, 32)
PALETTE = np.stack([np.interp(LEVELS, list(HEAT), each) for each in zip(*HEAT.values(), strict=True)], 1)
PALETTE[:, 3] *= 255


def write_pictures(
    folder: Path,
    case: Case,
    modalities: Sequence[str],
    slices: Slices,
    has_geometry: bool,
    evidence: Evidence | None,
    reference: Scan | None,
) -> None:
    """Write a case's slices with their overlays. It is a script, as a page on disk may load no other kind of data.

    The `evidence`, with its outline, and the `reference`, which is the cohort's mask, may be on any grid.
    """
    count, _, rows, columns = slices.pixels.shape
    images, heat = {}, evidence.cells if evidence else np.zeros((count, 1, 1))
    for name, channel in zip(modalities, slices.pixels.astype(np.float32).swapaxes(0, 1), strict=True):
        if name in case.images:
            greys = (channel * (255 / max(np.quantile(sample(channel), 0.9995), 0.5))).clip(0, 255).astype(np.uint8)
            images[name] = [_inline(Image.fromarray(grey), "webp", quality=85, method=2) for grey in greys]
    masks = {"outline": evidence and evidence.outline, "reference": reference}
    regions = {name: _on_slices(mask, slices) for name, mask in masks.items() if mask and mask.voxels.any()}
    areas = sum(((each > 0.5).sum((1, 2)) for each in regions.values()), np.zeros(count))
    towards, bottom, right = aff2axcodes(slices.affine)
    sides = {"left": OPPOSITE[right], "right": right, "top": OPPOSITE[bottom], "bottom": bottom, "last": towards}
    view = {
        "size": [columns, rows],
        "start": int(np.lexsort((-np.abs(np.arange(count) - count / 2), heat.max((1, 2)).clip(FAINT), areas))[-1]),
        "sides": sides if has_geometry else None,
        "files": {name: str(path) for name, path in case.images.items()},
        "images": images,
        "evidence": [_heat_map(each) if each.max() > FAINT else "" for each in heat] if evidence else None,
        **{name: [_contours(each) for each in region] for name, region in regions.items()},
    }
    with replacing(folder / _file(case.id)) as scratch:
        scratch.write_text(f"loaded({json.dumps(case.id)}, {json.dumps(view)});\n", encoding="utf-8")


def write_review(results: Results, marks: Mapping[str, Mapping[str, str]], folder: Path) -> None:
    """Write the page, which starts with the `marks` of an earlier review."""
    warnings: dict[str, dict[str, str]] = defaultdict(dict)
    for name, warning in (results.unfamiliar or {}).items():
        warnings[name]["unfamiliar"] = warning
    for finding in results.findings:
        for name in finding.cases if finding.severity == "warning" else ():
            warnings[name][finding.kind] = finding.summary
    tests = defaultdict(list)
    for row in results.predictions.to_dict("records"):
        tests[row["case"]].append(row)
    cases = [
        {
            "case": name,
            "patient": case["patient"],
            "label": case["label"],
            # The pictures are of a case's first test.
            "predicted": tests[name][0]["predicted"],
            "probability": float(np.mean([row[f"p_{row['label']}"] for row in tests[name]])),
            "errors": sum(row["predicted"] != row["label"] for row in tests[name]),
            "tests": len(tests[name]),
            "groups": [str(case[column]) for column in results.by],
            "warnings": warnings[name],
            "file": _file(name),
        }
        for case in results.cases.to_dict("records")
        if (name := case["case"]) in tests
    ]
    # The less probable a label, the likelier it is wrong. A rare class's are all improbable, so errors go first.
    cases.sort(key=lambda case: (2 * case["errors"] < case["tests"], case["probability"]))
    run: dict[str, Any] = {"classes": results.classes, "by": results.by, "cases": cases, "marks": list(marks.items())}
    # Browsers may keep one store for all pages on disk, so each run's marks get a key of their own.
    run["key"] = cache_key(str(folder.resolve()), run, lasting=True)
    run |= {"columns": COLUMNS, "exclude": EXCLUDE, "formula": FORMULA.pattern}
    heat = ", ".join(f"rgb({r} {g} {b} / {cover}) {level:.0%}" for level, (r, g, b, cover) in HEAT.items())
    values = {"title": results.title, "synthetic": results.synthetic, "colours": COLOURS, "heat": heat}
    write_page(PAGE, folder / PAGE, run=run, **values)


def _file(case: str) -> str:
    """An ID may hold any character, and two may differ only in case, so it is no file name."""
    return f"{PICTURES}/{cache_key(case, lasting=True)[:16]}.js"


def _inline(image: Image.Image, kind: str, **options: Any) -> str:
    image.save(buffer := BytesIO(), kind, **options)
    return inline(buffer.getvalue(), kind)


def _heat_map(cells: np.ndarray) -> str:
    """At half the size, since the map is smooth."""
    image = Image.fromarray(np.rint(cells.clip(0, 1) * (len(LEVELS) - 1)).astype(np.uint8)).reduce(2)
    image.putpalette(PALETTE.astype(np.uint8).tobytes(), "RGBA")
    return _inline(image, "png")


def _on_slices(mask: Scan, slices: Slices) -> np.ndarray:
    """(slices, H, W) from 0 to 1. The slices' affine is true to the scan's, even where that is nominal."""
    return resample(
        Scan((mask.voxels != 0).view(np.uint8), mask.affine), Scan(slices.pixels[:, 0], slices.affine)
    ).voxels


def _contours(region: np.ndarray) -> str:
    """An SVG path around what is above a half, in which the slice's corner is (0, 0)."""
    lines = find_contours(np.pad(region, 1), 0.5) if region.any() else []
    return "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for y, x in approximate_polygon(line, 0.2) - 0.5) for line in lines
    )
