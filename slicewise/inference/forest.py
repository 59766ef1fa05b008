"""A random forest as plain arrays, which need neither pickle nor scikit-learn and give the same probabilities."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

LEAF = -1


@dataclass(frozen=True, eq=False)
class Forest:
    """All the trees' nodes, each tree depth first, so that a node's left child comes right after it.

    Args:
        roots: (trees,).
        feature: (nodes,), the column that a node tests, or `LEAF`.
        threshold: (nodes,) float32, the highest value that goes left.
        missing_left: (nodes,), whether NaN goes left.
        right: (nodes,), the right child, or a leaf's row of `shares`.
        shares: (distinct leaves, classes) float64.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    right: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, fitted: "RandomForestClassifier", columns: np.ndarray, classes: int, gain: float = 1) -> "Forest":
        """Convert a forest.

        Args:
            fitted: Grown depth first, which is to say without `max_leaf_nodes`, on labels from 0 to `classes` - 1.
            columns: Where each of its features lies in the rows that the result will be given.
            classes: How many there are. It need not have seen them all.
            gain: The power of two that its features were multiplied by.
        """
        trees = [estimator.tree_ for estimator in fitted.estimators_]
        counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *counts[:-1]])
        feature, exact, missing_left, right, value = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "missing_go_to_left", "children_right", "value")
        )
        leaves, right, exact = right < 0, right + np.repeat(roots, counts), exact / gain
        # Viewed as bytes, rows are told apart many times sooner than with `axis=0`.
        ends = value[leaves, 0]
        _, distinct, right[leaves] = np.unique(ends.view(f"V{ends[0].nbytes}")[:, 0], True, True)
        shares = np.zeros((len(distinct), classes))
        shares[:, fitted.classes_] = ends[distinct]
        # scikit-learn compares float32 values with float64 thresholds. Rounding those down changes no comparison.
        threshold = exact.astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        feature = np.where(leaves, LEAF, columns[feature.clip(0)])
        narrow = np.int16 if columns.max() < 2**15 else np.int32
        return cls(roots, feature.astype(narrow), threshold, missing_left.astype(bool), right.astype(np.int32), shares)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(n, features) to (n, classes)."""
        rows = np.asarray(rows, np.float32)
        nodes = np.repeat(self.roots, len(rows))  # (trees * n,)
        walking = np.arange(len(nodes))
        while len(walking := walking[self.feature[nodes[walking]] != LEAF]):
            here = nodes[walking]
            values = rows[walking % len(rows), self.feature[here]]
            left = np.where(np.isnan(values), self.missing_left[here], values <= self.threshold[here])
            nodes[walking] = np.where(left, here + 1, self.right[here])
        return np.asarray(self.shares[self.right[nodes]].reshape(len(self.roots), len(rows), -1).mean(0))

    def state(self) -> dict[str, Tensor]:
        """What `from_state` takes."""
        return {field.name: torch.from_numpy(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> "Forest":
        """The forest that `state` was taken of."""
        return cls(**{name: tensor.numpy() for name, tensor in state.items()})
