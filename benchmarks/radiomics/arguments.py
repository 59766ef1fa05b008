"""The arguments that the speed benchmark and the agreement check share."""

from argparse import ArgumentParser
from pathlib import Path


def parser(usage: str | None) -> ArgumentParser:
    """A parser of DATA, --pyradiomics and --pictologics."""
    shared = ArgumentParser(usage=usage)
    shared.add_argument("data", type=Path, help="a folder that holds BraTS cases")
    for peer in ("pyradiomics", "pictologics"):
        shared.add_argument(f"--{peer}", type=Path, required=True, help="the Python of its environment")
    return shared
