"""python -m benchmarks DATA [--only ROW...]: slicewise and its peers in turn, on the same input and cores."""

from argparse import ArgumentParser
from pathlib import Path

from benchmarks.measuring import CORES, rows_of, table

# Each is a module with `rows(data, ...)`, and takes those of the flags that its signature names.
ROWS = ("loading", "autoencoder_step", "prediction", "vgg_features", "radiomics", "sweep", "crossval")


def main() -> None:
    """Print each row as it is measured, then the whole table."""
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds brats and hemispheres")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scans", type=int, default=100, help="how many the larger `predict` is given")
    parser.add_argument("--peer_folds", type=int, choices=range(1, 6), default=5, help="to time, and scale up from")
    parser.add_argument("--sweep_trials", type=int, help="only so many of the grid's points")
    for peer in ("pyradiomics", "pictologics"):
        parser.add_argument(f"--{peer}", type=Path, help="the Python of its environment, for the radiomics rows")
    parser.set_defaults(cores=CORES)
    flags, measured = vars(parser.parse_args()), []
    for name in flags["only"]:
        if name == "radiomics" and not (flags["pyradiomics"] and flags["pictologics"]):
            print("Skipped radiomics, which needs --pyradiomics and --pictologics.")
            continue
        for row in rows_of(name, flags | {"data": flags["data"].resolve()}):
            print(f"{row['path']}: {row['peer_seconds'] / row['our_seconds']:.1f}x", flush=True)
            measured.append(row)
    print(f"\nOn {CORES} cores:\n\n{table(measured)}")


if __name__ == "__main__":
    main()
