"""python -m benchmarks.scale [CASES...]: time and peak memory of a one-epoch `fit` on BraTS-sized synthetic cases.

2,000 cases take about 6 GB in the temporary folder, which is emptied afterwards.
"""

from argparse import ArgumentParser
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from benchmarks.measuring import python, scratch
from slicewise.parallel import in_parallel

SHAPE, HEAD, GRAIN = (240, 240, 155), (140, 168, 136), 4
# Each part of a run ends with a line that starts so.
PARTS = {"Checks": "Cohort:", "Slices and autoencoder": "Trained the autoencoder", "Epoch": "Trained the encoder"}
ONE_EPOCH = "--config screening.yaml --trainer.max_epochs 1 --autoencoder.epochs 1 --report false"


def write_cases(folder: Path, count: int) -> list[str]:
    """Ellipsoids, each with a texture of its own so that none passes for a duplicate. Gives the manifest's rows."""
    x, y, z = np.ix_(*(np.linspace(-1, 1, length) ** 2 for length in HEAD))
    inside = x + y + z < 1
    # Noise makes a file as slow to inflate as a real one.
    noise = np.random.default_rng(0).integers(0, 64, HEAD, np.int16)

    def write(number: int) -> str:
        texture = np.random.default_rng(number).integers(200, 500, np.array(HEAD) // GRAIN, np.int16)
        head = (texture.repeat(GRAIN, 0).repeat(GRAIN, 1).repeat(GRAIN, 2) + noise) * inside
        voxels = np.zeros(SHAPE, np.int16, order="F")
        voxels[50 : 50 + HEAD[0], 36 : 36 + HEAD[1], 9 : 9 + HEAD[2]] = head
        content = nibabel.Nifti1Image(voxels, np.eye(4)).to_bytes()
        (folder / f"{number}.nii.gz").write_bytes(igzip.compress(content, 1))
        return f"{number},{('normal', 'tumour')[number % 2]},{number}.nii.gz"

    return list(in_parallel(write, range(count)))


def main() -> None:
    """Print a row for each size of cohort, each from an empty cache."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="*", default=[200, 2000])
    counts = parser.parse_args().cases
    print(f"| Cases | {', s | '.join(PARTS)}, s | Whole run, s | s a case | Peak MB |\n" + "|---" * 7 + "|")
    with scratch() as scans:
        rows = write_cases(scans, max(counts))
        for count in counts:
            (scans / "manifest.csv").write_text("\n".join(["patient,label,image", *rows[:count]]))
            with scratch() as out:
                flags = ("--data.root", scans / "manifest.csv", "--out", out / "run")
                run = python("cli.py", "fit", *ONE_EPOCH.split(), *flags)
            ends = [next(at for at, line in run.lines if line.startswith(mark)) for mark in PARTS.values()]
            parts = " | ".join(f"{part:.1f}" for part in np.diff([0, *ends]))
            print(f"| {count} | {parts} | {run.seconds:.1f} | {run.seconds / count:.3f} | {run.mb:.0f} |", flush=True)
            for _, line in run.lines:
                if line.startswith("Warning"):
                    print(line)


if __name__ == "__main__":
    main()
