"""Plots of the test predictions."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.decision_curve import THRESHOLDS, net_benefit
from slicewise.evaluation.figures.style import GUIDE, SIDE, colour, legend, panels, short
from slicewise.evaluation.scoring import point_values
from slicewise.evaluation.wording import number

CASES_A_BIN = 15
MIN_BINS, MAX_BINS = 3, 10


def roc(answers: Answers, positive: str | None) -> Figure:
    """The positive class's curve, or each class's against the rest."""
    return roc_curves(by_class(answers, positive), answers.classes)


def by_class(answers: Answers, positive: str | None) -> dict[str, tuple[Answers, str]]:
    """The curves to draw of one model."""
    return {name: (answers, name) for name in (answers.classes if positive is None else (positive,))}


def roc_curves(
    curves: Mapping[str, tuple[Answers, str]], order: tuple[str, ...], side: float = SIDE, dots: Collection[str] = ()
) -> Figure:
    """For each label, the curve of some answers for one class, with a dot where their decisions lie.

    A label's place in `order` gives its colour. Those in `dots` have decisions but no curve.
    """
    figure, axes = _unit_square("1 \N{MINUS SIGN} specificity", "Sensitivity", side)
    lines, labels = [], []
    for label, (answers, name) in curves.items():
        values, index, hue = point_values(answers), answers.classes.index(name), colour(order.index(label))
        if not np.isnan(values["auc", name]):
            x, y, _ = roc_curve(answers.truth == index, answers.probabilities[:, index], sample_weight=answers.weight)
            point = 1 - values["specificity", name], values["sensitivity", name]
            dot = axes.plot(*point, "o", color=hue, mec="white", ms=7, zorder=3)
            lines += dot if label in dots else axes.plot(x, y, color=hue, linewidth=1.6)
            labels.append(short(label) + f", AUC {number('auc', values['auc', name])}" * (label not in dots))
    legend(axes, lines, labels, loc="lower right", handlelength=1)
    return figure


def calibration(answers: Answers, positive: str | None) -> Figure:
    """How often a class is the true one, against the probability that it was given."""
    figure, axes = _unit_square("Predicted probability", "Observed share")
    names, lines = by_class(answers, positive), []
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


def decision_curves(curves: Mapping[str, tuple[Answers, str]], order: tuple[str, ...]) -> Figure:
    """Like `roc_curves`, the net benefit at each threshold beside that of treating all cases or none."""
    figure, (axes,) = panels()
    lines, top, one_class = [], 0.05, len({name for _, name in curves.values()}) == 1
    for label, (answers, name) in curves.items():
        benefit, hue = net_benefit(answers, name), colour(order.index(label))
        everyone = axes.plot(THRESHOLDS, benefit["all"], "--", color=GUIDE if one_class else hue, linewidth=1)
        lines += axes.plot(THRESHOLDS, benefit["model"], color=hue, linewidth=1.6)
        top = max(top, benefit["model"].max(), benefit["all"].max())
    lines += [*everyone, axes.axhline(0, color=GUIDE, linewidth=1, linestyle=":")]
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, 1), ylim=(-0.15 * top, 1.35 * top))
    labels = [short(label, 15) for label in (*curves, "Treat all", "Treat none")]
    legend(axes, lines, labels, loc="upper right", ncols=2, handlelength=1.6)
    return figure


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


def _unit_square(x: str, y: str, side: float = SIDE) -> tuple[Figure, Axes]:
    figure, (axes,) = panels(width=side, height=side)
    axes.plot([0, 1], [0, 1], ":", color=GUIDE, linewidth=1)
    axes.set(xlabel=x, ylabel=y, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure, axes
