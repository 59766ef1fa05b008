"""python -m benchmarks.gpu DATA: GPU tests, training and features beside eager float32, and the paper's workload."""

import subprocess
import sys
from argparse import ArgumentParser
from math import ceil
from pathlib import Path

from benchmarks.measuring import ROOT, python, rows_of, scratch, table

# Zhou et al. report 5 hours on a Titan Xp for this many slices, and no number of epochs.
PAPER_SLICES = 10_000


def paper_workload(data: Path, device: str, slices: int, side: int) -> str:
    """Train autoencoder.yaml on that many slices an epoch, which are the hemispheres' listed over again."""
    images, per_case = sorted((data / "hemispheres" / "images").glob("*.nii.gz")), 20
    # A tenth of the cases validate.
    cases = max(10, ceil(slices / per_case * 1.2))
    with scratch() as folder:
        lines = [f"{number},{number % len(images)},{images[number % len(images)]}" for number in range(cases)]
        (folder / "manifest.csv").write_text("\n".join(["case,patient,image", *lines]))
        flags = {
            "--data.root": folder / "manifest.csv",
            "--data.size": [side, side],
            "--data.max_slices": per_case,
            "--autoencoder.slices_per_epoch": slices,
            "--trainer.accelerator": device,
            "--trainer.devices": 1,
            "--out": folder / "run",
        }
        run = python("cli.py", "fit", "--config", "autoencoder.yaml", *(f"{key}={flags[key]}" for key in flags))
    ending = next(line for _, line in run.lines if line.startswith("Trained"))
    return f"autoencoder.yaml on {slices:,} slices of {side} x {side}, whole process: {run.seconds:.0f} s. {ending}"


def main() -> int:
    """Print the figures. The exit status is that of the tests."""
    parser = ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds hemispheres")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries this command out")
    parser.add_argument("--tiny", action="store_true", help="sizes that only try this command out")
    flags = vars(parser.parse_args())
    flags["data"] = flags["data"].resolve()
    if flags["device"] == "cuda":
        probe = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"
        if not (card := python("-c", probe).lines[-1][1]):
            parser.error("PyTorch finds no GPU here.")
        print(f"On {card}", flush=True)
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], cwd=ROOT, check=False).returncode
    sizes = {"autoencoder_step": {"side": 32}, "encoder_features": {"side": 28, "scans": 1}}
    print(table([row for name in sizes for row in rows_of(name, flags | (sizes[name] if flags["tiny"] else {}))]))
    print(paper_workload(flags["data"], flags["device"], *((8, 32) if flags["tiny"] else (PAPER_SLICES, 128))))
    return status


if __name__ == "__main__":
    sys.exit(main())
