"""A table for people, and the forms that it is saved in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from slicewise.atomic import replacing
from slicewise.cohorts.tables import write_table
from slicewise.evaluation.wording import Cell

LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "*": "{*}", "\n": " "}
)
SIGNS = str.maketrans("-", "\N{MINUS SIGN}", "+")

Row = Sequence[Cell | str | int]


@dataclass(frozen=True)
class Table:
    """Text in rows. The first column names the row."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Row]

    def marked(self, remark: str) -> "Table":
        """With a remark in its corner, where it goes wherever the table is pasted."""
        return replace(self, header=[f"{self.header[0]} ({remark})", *self.header[1:]])

    def lines(self) -> list[str]:
        """Indented for the console, with the cells in columns."""
        rows = self._text()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]

    def latex(self) -> str:
        """A `tabular` with booktabs rules, under its caption as a comment."""
        header, *body = (" & ".join(cell.translate(LATEX) for cell in row) + r" \\" for row in self._text())
        start = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        comment = f"% {' '.join(self.caption.split())}"
        return "\n".join(
            [comment, start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
        )

    def save(self, path: Path) -> None:
        """Write LaTeX for `.tex`, else a spreadsheet."""
        if path.suffix.lower() == ".tex":
            with replacing(path) as scratch:
                scratch.write_text(self.latex(), encoding="utf-8")
            return
        import pandas as pd

        # A spreadsheet would take `-0.1 (-0.3 to +0.1)` for a formula, and the guard against that would show.
        body = [[str(cell).translate(SIGNS if getattr(cell, "aside", "") else {}) for cell in row] for row in self.rows]
        write_table(pd.DataFrame(body, columns=self.header), path)

    def _text(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in (self.header, *self.rows)]
