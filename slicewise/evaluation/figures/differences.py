"""Paired differences between runs."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from slicewise.evaluation.figures.style import GUIDE, colour, panels, short
from slicewise.evaluation.intervals import Estimate
from slicewise.evaluation.wording import NAMES


def differences(by_run: Mapping[str, Mapping[str, Estimate]], metrics: Sequence[str], reference: str) -> Figure:
    """One panel a metric, with a bar for each run's interval."""
    figure, row = panels(len(metrics), width=10 / len(metrics), height=1.1 + 0.3 * len(by_run))
    for axes, metric in zip(row, metrics, strict=True):
        axes.axvline(0, color=GUIDE, linewidth=1)
        scale = 1 if metric == "auc" else 100
        for place, found in enumerate(by_run.values()):
            value, low, high = found[metric]["value"], found[metric]["low"], found[metric]["high"]
            if value is not None and low is not None and high is not None:
                # The reference run has the first colour.
                axes.plot([scale * low, scale * high], [place, place], color=colour(place + 1), linewidth=2)
                axes.plot(scale * value, place, "o", color=colour(place + 1))
        axes.set(title=NAMES[metric] + (", points" if scale > 1 else ""), ylim=(len(by_run) - 0.5, -0.5), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.spines["left"].set_visible(False)
    row[0].set_yticks(range(len(by_run)), [short(name, 28) for name in by_run])
    row[0].tick_params(axis="y", length=0)
    row[0].set_xlabel(f"less {short(reference, 28)}")
    return figure
