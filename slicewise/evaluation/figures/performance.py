"""Plots of the test predictions."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.figures.style import GUIDE, SIDE, colour, legend, panels, short
from slicewise.evaluation.scoring import point_values
from slicewise.evaluation.wording import number

CASES_A_BIN = 15
MIN_BINS, MAX_BINS = 3, 10


def roc(answers: Answers, positive: str | None) -> Figure:
    """The positive class's curve, or each class's against the rest."""
    return roc_curves({name: (answers, name) for name in _plotted(answers, positive)}, answers.classes)


def roc_curves(curves: Mapping[str, tuple[Answers, str]], order: tuple[str, ...], side: float = SIDE) -> Figure:
    """For each label, the curve of some answers for one class, with a dot where their decisions lie.

    A label's place in `order` gives its colour.
    """
    figure, axes = _unit_square("1 \N{MINUS SIGN} specificity", "Sensitivity", side)
    lines, labels = [], []
    for label, (answers, name) in curves.items():
        values, index, hue = point_values(answers), answers.classes.index(name), colour(order.index(label))
        if not np.isnan(values["auc", name]):
            x, y, _ = roc_curve(answers.truth == index, answers.probabilities[:, index], sample_weight=answers.weight)
            lines += axes.plot(x, y, color=hue, linewidth=1.6)
            axes.plot(1 - values["specificity", name], values["sensitivity", name], "o", color=hue, mec="white", ms=7)
            labels.append(f"{short(label)}, AUC {number('auc', values['auc', name])}")
    legend(axes, lines, labels, loc="lower right", handlelength=1)
    return figure


def calibration(answers: Answers, positive: str | None) -> Figure:
    """How often a class is the true one, against the probability that it was given."""
    figure, axes = _unit_square("Predicted probability", "Observed share")
    names, lines = _plotted(answers, positive), []
    for index in map(answers.classes.index, names):
        predicted, observed = reliability(answers, index)
        lines += axes.plot(predicted, observed, "o-", color=colour(index), linewidth=1.2, markersize=4)
    legend(axes, lines, [short(name) for name in names], loc="best", handlelength=1)
    return figure


def reliability(answers: Answers, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A class's mean probability and its observed share, in bins of about equally many cases."""
    scores, weight = answers.probabilities[:, index], answers.weight
    count = int(np.clip(weight.sum() // CASES_A_BIN, MIN_BINS, MAX_BINS))
    bins = np.searchsorted(np.quantile(scores, np.linspace(0, 1, count + 1)[1:-1]), scores)
    sizes, predicted, observed = (np.bincount(bins, weight * each) for each in (1, scores, answers.truth == index))
    return predicted[sizes > 0] / sizes[sizes > 0], observed[sizes > 0] / sizes[sizes > 0]


def confusion(answers: Answers) -> Figure:
    """Cases by true and predicted class, shaded by their share of the true class."""
    counts, names = answers.confusion, [short(name, 16) for name in answers.classes]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = max(SIDE, 0.55 * len(names))
    figure, (axes,) = panels(width=side, height=side)
    ticks = np.arange(len(names))
    axes.pcolormesh(ticks, ticks, shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white", linewidth=2)
    decimals = 0 if np.allclose(counts, counts.round()) else 1
    for (row, column), share in np.ndenumerate(shares):
        text = f"{counts[row, column]:.{decimals}f}" + (f"\n{share:.0%}" if counts[row].any() else "")
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
    crowded = len(names) * max(map(len, names)) > 33
    axes.set_xticks(ticks, names, rotation=35 if crowded else 0, ha="right" if crowded else "center")
    axes.set_yticks(ticks, names, rotation=0 if crowded else 90, va="center")
    axes.set(xlabel="Predicted class", ylabel="True class", frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()
    return figure


def _plotted(answers: Answers, positive: str | None) -> tuple[str, ...]:
    return answers.classes if positive is None else (positive,)


def _unit_square(x: str, y: str, side: float = SIDE) -> tuple[Figure, Axes]:
    figure, (axes,) = panels(width=side, height=side)
    axes.plot([0, 1], [0, 1], ":", color=GUIDE, linewidth=1)
    axes.set(xlabel=x, ylabel=y, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure, axes
