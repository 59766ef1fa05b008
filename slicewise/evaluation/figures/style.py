"""What all plots share: their look, and how they are saved."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slicewise.atomic import replacing

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
GUIDE = "#9aa5b1"
SIDE = 3.3
SETTINGS = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    # Text stays text, which journals ask for.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "slicewise",
    # A class may be called "$x$".
    "text.parse_math": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save within this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        # The browser draws an SVG's text, and has the scripts that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def panels(count: int = 1, width: float = SIDE, height: float = SIDE) -> tuple[Figure, list[Axes]]:
    """A figure with a row of axes, each of that size in inches."""
    figure = Figure(figsize=(width * count, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def colour(index: int) -> str:
    """The colour of a class, the same in every plot."""
    return COLOURS[index % len(COLOURS)]


def short(name: str, limit: int = 22) -> str:
    """A user's name, cut so that it cannot crowd out the plot."""
    # A control character would make the SVG invalid.
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """A legend with exactly these labels. Left to itself, matplotlib hides any that start with an underscore."""
    axes.legend(handles, labels, handletextpad=0.5, **options)


def as_svg(figure: Figure, synthetic: bool) -> bytes:
    """Finish a figure. One from synthetic data says so itself, because it will be copied out of its report."""
    if synthetic:
        figure.supxlabel("SYNTHETIC DATA", x=0.99, ha="right", fontsize=7, color="#b45309")
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None})
    figure.set_layout_engine(None)
    return buffer.getvalue()


def save(figure: Figure, svg: bytes, folder: Path, name: str) -> None:
    """Write a finished figure as SVG and PDF."""
    with replacing(folder / f"{name}.svg") as scratch:
        scratch.write_bytes(svg)
    with replacing(folder / f"{name}.pdf") as scratch:
        figure.savefig(scratch, dpi=200, metadata={"CreationDate": None})
