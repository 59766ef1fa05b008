"""`slicewise export`."""

from pathlib import Path

from rich.filesize import decimal

from slicewise.atomic import replacing
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.inference.export import to_onnx
from slicewise.inference.model import SYNTHETIC, load_model


def export(*, ckpt_path: Path, out: Path) -> None:
    """Write a network model as ONNX: from a case's preprocessed slices to its calibrated probabilities.

    Args:
        ckpt_path: A run's model.ckpt.
        out: The file to write, which ends in .onnx. Its metadata has the classes, threshold and preprocessing.
    """
    out = out.expanduser()
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise InputError(f"--out is {out}. Give a file that ends in .onnx.")
    model = load_model(ckpt_path.expanduser(), "cpu")
    content = to_onnx(model)
    with replacing(out) as scratch:
        scratch.write_bytes(content)
    if model.synthetic:
        say(SYNTHETIC)
    say(f"Exported {decimal(len(content))}, checked with ONNX Runtime: {out}")
