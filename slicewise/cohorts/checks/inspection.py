"""The checks of one case's own files, which read each of them at most once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from slicewise.cohorts.checks.previews import preview
from slicewise.cohorts.checks.profiles import PROFILE_VERSION, Profile, profile_of, require_unchanged
from slicewise.cohorts.cohort import Case
from slicewise.errors import InputError
from slicewise.imaging.cache import cache_key, cached_array, cached_json
from slicewise.imaging.foreground import tissue_mask
from slicewise.imaging.masks import MaskScheme, read_mask, tumour_regions
from slicewise.imaging.readers import digest, read_scan
from slicewise.imaging.resampling import resample
from slicewise.imaging.scan import Scan


@dataclass
class Inspection:
    """What one case's files showed.

    Args:
        profiles: Of each readable modality.
        faults: The kind and the message of each reason why the case cannot be used.
        overlap: The least share of a modality's tissue that lies on the first modality's, or the other way round.
        mask_labels: The labels that its mask uses, if it has a readable one.
        previews: An (H, W, 3) picture of each modality, if they were asked for.
    """

    profiles: dict[str, Profile] = field(default_factory=dict)
    faults: list[tuple[str, str]] = field(default_factory=list)
    overlap: float = 1.0
    mask_labels: list[int] | None = None
    previews: dict[str, np.ndarray] = field(default_factory=dict)


def inspect(case: Case, *, masks: bool, previews: bool) -> Inspection:
    """Check every file of a case. Successes are cached by content; faults are found afresh, as they name paths."""
    found = Inspection()
    read = cache(read_scan)
    if not case.images:
        found.faults.append(("unreadable", "It has no image. Give it one, or leave it out."))
    for modality, path in sorted(case.images.items()):
        try:
            found.profiles[modality] = profile_of(path, read)
        except InputError as error:
            found.faults.append(("unreadable", str(error)))
    if not found.profiles:
        return found

    first, *others = found.profiles
    reference, content = case.images[first], found.profiles[first].digest
    for modality in others:
        path, key = case.images[modality], cache_key(PROFILE_VERSION, content, found.profiles[modality].digest)
        try:
            found.overlap = min(found.overlap, _overlap(key, path, reference, read))
        except InputError as error:
            found.faults.append(("alignment", f"{path} does not fit {reference}: {error}"))

    @cache
    def mask_on(image: Path) -> Scan | None:
        return read_mask(case.mask, read(image)) if case.mask and masks else None

    mask_content = None
    if case.mask and masks:
        try:
            mask_content = digest(case.mask)
            found.mask_labels = _mask_labels(case, case.mask, content, mask_content, lambda: mask_on(reference))
        except InputError as error:
            found.faults.append(("mask", str(error)))

    def draw(modality: str) -> np.ndarray:
        # Only the first modality shows the mask, because it has been read onto that grid.
        outlined = modality == first and found.mask_labels is not None
        key = cache_key(PROFILE_VERSION, found.profiles[modality].digest, outlined and mask_content)
        path = case.images[modality]
        return cached_array("previews", key, lambda: preview(read(path), mask_on(path) if outlined else None)).copy()

    found.previews = {modality: draw(modality) for modality in found.profiles if previews}
    return found


def _overlap(key: str, path: Path, reference: Path, read: Callable[[Path], Scan]) -> float:
    def measure() -> float:
        scan, onto = read(path), read(reference)
        own = tissue_mask(scan.voxels)
        moved = resample(Scan(own, scan.affine, scan.has_geometry), onto, nearest=True).voxels
        wanted = tissue_mask(onto.voxels)
        shared = np.count_nonzero(moved & wanted)
        if not shared:
            raise InputError("the heads in them do not overlap. Check that they are of the same examination.")
        # A slab lies wholly within a whole head, though it covers little of it.
        placed = scan.has_geometry and onto.has_geometry
        size = np.count_nonzero(own) * scan.spacing.prod() / onto.spacing.prod() if placed else moved.sum()
        return float(shared / min(size, np.count_nonzero(wanted)))

    return float(cached_json("overlaps", key, measure))


def _mask_labels(case: Case, path: Path, image: str, content: str, read: Callable[[], Scan | None]) -> list[int]:
    def measure() -> list[int]:
        mask = read()
        assert mask is not None
        require_unchanged(path, content)
        labels = mask.voxels.ravel("K")
        return np.unique(labels[labels != 0]).tolist()

    labels: list[int] = cached_json("mask-labels", cache_key(PROFILE_VERSION, image, content), measure)
    if case.mask_scheme:
        try:
            tumour_regions(np.array(labels), cast(MaskScheme, case.mask_scheme))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return labels
