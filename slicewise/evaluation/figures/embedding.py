"""t-SNE plots of features, coloured by class."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from slicewise.evaluation.figures.style import GUIDE, colour, legend, panels, short

MIN_POINTS, MAX_POINTS = 5, 400


def tsne(embeddings: Mapping[str, tuple[np.ndarray, Sequence[str]]], classes: Sequence[str]) -> Figure | None:
    """One panel for each embedding that has enough points, or None if none has."""
    maps = {title: found for title, embedding in embeddings.items() if (found := _project(*embedding))}
    if not maps:
        return None
    names = list(dict.fromkeys([*classes, *sorted({str(name) for _, labels in maps.values() for name in labels})]))
    figure, row = panels(len(maps), width=4.6, height=3.8)
    for axes, (title, (points, labels)) in zip(row, maps.items(), strict=True):
        size = 5.5 if len(points) < 100 else 3.8
        dots = {
            name: axes.plot(*points[labels == name].T, "o", color=colour(index), ms=size, mew=0, alpha=0.75)[0]
            for index, name in enumerate(names)
            if name in labels
        }
        total = len(embeddings[title][0])
        count = f"{len(points)} of {total:,}" if len(points) < total else total
        axes.set(title=f"{short(title, 44)} (n = {count})", xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=GUIDE, linewidth=0.6)
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3, "handlelength": 0.6}
        legend(axes, list(dots.values()), [short(name, 18) for name in dots], **below)
    return figure


def _project(features: np.ndarray, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray] | None:
    """A random sample of the points in two dimensions, with their labels."""
    finite = np.flatnonzero(np.isfinite(features).all(1))
    chosen = np.random.default_rng(0).permutation(finite)[:MAX_POINTS]
    sample = np.asarray(features[chosen], np.float32)
    # A collapsed network gives every case the same features, and t-SNE cannot start from those.
    if len(sample) < MIN_POINTS or not np.ptp(sample, axis=0).any():
        return None
    start = "pca" if sample.shape[1] > 1 else "random"
    model = TSNE(perplexity=min(30, (len(sample) - 1) / 3), init=start, max_iter=400, angle=0.8, random_state=0)
    # On so few points, threads only wait for each other.
    with threadpool_limits(1):
        return model.fit_transform(sample / np.abs(sample).max()), np.asarray(labels, str)[chosen]
