"""Time each side in turn, on the same cases and cores, after its imports and compilation."""

import sys
from pathlib import Path
from typing import Any

from benchmarks.radiomics.cases import prepared_cases
from benchmarks.radiomics.sides import ask


def rows(data: Path, pyradiomics: Path, pictologics: Path, cores: int = 1) -> list[dict[str, Any]]:
    """One row a path: `path`, `peer`, `peer_seconds` and `our_seconds` for a case, and peak `peer_mb` and `our_mb`.

    The row that corrects bias also has each case's `peer_field_left` and `our_field_left`.

    Args:
        data: A folder that holds BraTS cases.
        pyradiomics: The Python of an environment with PyRadiomics and SimpleITK.
        pictologics: The Python of an environment with pictologics.
        cores: How many each side may use.
    """
    paths = [
        ("Radiomics of five regions, distance 1", "pictologics", pictologics, "pictologics", "from_arrays"),
        ("File to radiomics, with N4", "SimpleITK N4 + PyRadiomics", pyradiomics, "pyradiomics", "from_files"),
    ]
    table = []
    with prepared_cases(data) as cases:
        for path, peer, python, side, task in paths:
            theirs = ask(python, side, task, cases, cores)
            ours = ask(Path(sys.executable), "slicewise", task, cases, cores)
            row = {"path": path, "peer": peer}
            for measure in ours:
                row |= {f"peer_{measure}": theirs[measure], f"our_{measure}": ours[measure]}
            table.append(row)
    return table
