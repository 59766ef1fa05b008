"""Plots of what the model learned."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from slicewise.evaluation.figures.style import colour, legend, panels, short

LOSSES = {"train_loss": "training", "val_loss": "validation"}
MAX_RECONSTRUCTIONS = 8
MAX_FEATURES = 15


def learning_curves(curves: pd.DataFrame) -> Figure:
    """One panel a stage, with a line for each fold's training and validation loss."""
    stages = curves.groupby("stage", sort=False)
    figure, row = panels(len(stages), width=4.6, height=2.9)
    for axes, (stage, table) in zip(row, stages, strict=True):
        folds = [fold.sort_values("epoch") for _, fold in table.groupby("fold", dropna=False)]
        shown = {}
        for index, (column, label) in enumerate(LOSSES.items()):
            paths = [fold[["epoch", column]].dropna().to_numpy(float) for fold in folds]
            if paths := [path for path in paths if len(path)]:
                opacity = max(0.2, len(paths) ** -0.4)
                axes.add_collection(LineCollection(paths, colors=colour(index), alpha=opacity, linewidths=1.4))
                # The dot shows where training stopped, and is all there is of a single epoch.
                axes.plot(*np.array([path[-1] for path in paths]).T, ".", color=colour(index), alpha=opacity)
                shown[label] = Line2D([], [], color=colour(index))
        title = short(str(stage), 40)
        axes.set(title=title[:1].upper() + title[1:], xlabel="Epoch", ylabel="Loss")
        axes.set_ylim(0, _ceiling(table))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        legend(axes, list(shown.values()), list(shown), loc="upper right")
    return figure


def _ceiling(table: pd.DataFrame) -> float:
    """An axis limit that keeps one wild epoch from flattening all the others."""
    losses = table[list(LOSSES)].to_numpy(float)
    losses = losses[np.isfinite(losses) & (losses > 0)]
    return 1.08 * float(min(losses.max(), 3 * np.quantile(losses, 0.9))) if len(losses) else 1.0


def reconstructions(inputs: np.ndarray, outputs: np.ndarray) -> Figure:
    """Slices above the autoencoder's copies of them, in one grey scale."""
    rows = [np.hstack(list(np.asarray(part[:MAX_RECONSTRUCTIONS], np.float32))) for part in (inputs, outputs)]
    height, width = rows[0].shape
    inches = min(8.6 / width, 1.7 / height)
    figure, (axes,) = panels(width=width * inches + 0.4, height=2 * height * inches + 0.3)
    low, high = np.quantile(rows[0], [0, 0.999])
    axes.imshow(np.vstack(rows), cmap="gray", vmin=low, vmax=high, interpolation="none")
    axes.set_yticks([height / 2, 3 * height / 2], ["input", "output"], rotation=90, va="center")
    axes.set(xticks=[], frame_on=False)
    axes.tick_params(length=0)
    return figure


def importances(values: pd.Series) -> Figure:
    """The features that a forest relies on most."""
    top = values.nlargest(MAX_FEATURES)[::-1]
    figure, (axes,) = panels(width=7, height=0.9 + 0.2 * len(top))
    axes.barh(range(len(top)), top, tick_label=[short(name, 60) for name in top.index], color=colour(0))
    axes.set(xlabel="Importance", ylim=(-0.7, len(top) - 0.3))
    axes.tick_params(axis="y", length=0)
    return figure
