"""The flow diagram: from the cohort, past the exclusions, to the parts of the split."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from slicewise.cohorts.names import counted, patient_key
from slicewise.evaluation.figures.style import panels, short
from slicewise.evaluation.results import Results

WIDTH, LINE, GAP = 7.2, 0.155, 0.55
BOX = {"boxstyle": "square,pad=0.6", "facecolor": "white", "linewidth": 0.8}


def flow(results: Results, metrics: Mapping[str, Any]) -> Figure:
    """It holds counts and the names of classes, and so can be shared."""

    def size(heading: str, cases: pd.DataFrame) -> str:
        patients = f" of {counted(cases['patient'].map(patient_key).nunique(), 'patient')}" * results.patients_known
        classes = [f"{short(name)}: {(cases['label'] == name).sum()}" for name in results.classes]
        return "\n".join([heading, counted(len(cases), "case") + patients, *classes * all(cases["label"] != "")])

    used, folds, parts = results.included, len(metrics["by_fold"]), []
    for name, rows in results.parts.items():
        sizes = rows.groupby("fold").size()
        if name in ("Test", "Scored"):
            heading = f"{name}, over {folds} splits" if folds > 1 else name
            parts.append(size(heading, results.predictions.drop_duplicates("case")))
        elif folds > 1:
            span = " to ".join(map(str, sorted({sizes.min(), sizes.max()})))
            parts.append(f"{name}, in each of {len(sizes)} splits\n{span} cases")
        else:
            parts.append(size(name, used[used["case"].isin(rows["case"])]))
    reasons = [f"{reason}: {count}" for reason, count in metrics["exclusion_reasons"].items()]
    levels = [
        [f"Cohort\n{counted(len(used) + metrics['excluded'], 'case')}"],
        ["\n".join([f"Excluded: {counted(metrics['excluded'], 'case')}", *reasons])],
        [size("Included", used)],
        parts,
    ]
    heights = [LINE * max(text.count("\n") + 1 for text in level) for level in levels]
    total = sum(heights) + 3 * GAP + 0.3
    figure, (axes,) = panels(width=WIDTH, height=total)
    axes.set(xlim=(0, 1), ylim=(total, 0), xticks=[], yticks=[], frame_on=False)
    tops = [0.15 + sum(heights[:level]) + GAP * level for level in range(4)]

    def box(text: str, x: float, y: float, source: tuple[float, float] | None, left: bool = False) -> None:
        """With an arrow from the `source` point to its top, or to its `left` side."""
        made = axes.annotate(text, (x, y), bbox=BOX, ha="left" if left else "center", va="center" if left else "top")
        if source:
            arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 6}
            axes.annotate("", (0, 0.5) if left else (0.5, 1), source, made, "data", arrowprops=arrow, zorder=1)

    box(levels[0][0], 0.5, tops[0], None)
    box(levels[1][0], 0.56, middle := tops[1] + heights[1] / 2, (0.5, middle), left=True)
    box(levels[2][0], 0.5, tops[2], (0.5, tops[0]))
    for place, text in enumerate(levels[3]):
        x, fork = (place + 0.5) / len(parts), tops[3] - 0.6 * GAP
        axes.plot([0.5, 0.5, x], [tops[2], fork, fork], color="black", linewidth=0.8)
        box(text, x, tops[3], (x, fork))
    return figure
