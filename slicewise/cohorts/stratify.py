"""Deal groups of cases into parts of given shares, so that each part has its share of each class.

scikit-learn's StratifiedGroupKFold makes only equal parts, may leave a part without a class, and takes about a second
for each few thousand groups.
"""

from itertools import permutations

import numpy as np

# Evening out stops this near the target. Going on to the optimum would make all repeats of a small cohort alike.
TOLERANCE = 0.05
ATTEMPTS = 8


def deal(counts: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Choose a part for each group.

    Args:
        counts: (groups, classes), how many cases of each class a group holds.
        shares: (parts,), positive, summing to 1.
        rng: The only source of chance.

    Returns:
        (groups,) indices of parts, or None if no way was found to put every class in every part.
    """
    if np.count_nonzero(counts, axis=0).min() < len(shares):
        return None
    # Each group's size is balanced like one more class, so that no part gets the remainder of every class.
    counts = np.column_stack([counts, counts.sum(axis=1)])
    targets = np.outer(shares, counts.sum(axis=0))
    for _ in range(ATTEMPTS):
        order = rng.permutation(len(counts))
        parts = _deal_in_turn(counts[order], targets)
        if _even_out(counts[order], targets, parts):
            return parts[np.argsort(order)]
    return None


def _deal_in_turn(counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Give each group to the part that is furthest behind in its classes (Sainte-Laguë's rule)."""
    weights = (1 / targets).tolist()
    held = np.zeros_like(targets).tolist()
    parts = []
    for group in counts.tolist():
        present = [(column, count) for column, count in enumerate(group) if count]
        best, lowest = 0, np.inf
        for part, (have, weight) in enumerate(zip(held, weights, strict=True)):
            cost = 0.0
            for column, count in present:
                cost += count * (2 * have[column] + count) * weight[column]
            if cost < lowest:
                best, lowest = part, cost
        for column, count in present:
            held[best][column] += count
        parts.append(best)
    return np.array(parts)


def _even_out(counts: np.ndarray, targets: np.ndarray, parts: np.ndarray) -> bool:
    """Move and swap groups, in place, until the parts are near their targets. Return whether all have every class."""
    # An empty class costs more than any imbalance can.
    penalty = 2 * (targets.sum(axis=0) ** 2 / targets).sum()

    def cost(held: np.ndarray, part: int) -> np.ndarray:
        return np.asarray(((held - targets[part]) ** 2 / targets[part] + penalty * (held == 0)).sum(axis=-1))

    while True:
        held = np.array([counts[parts == part].sum(axis=0) for part in range(len(targets))])
        if held.all() and (abs(held - targets) <= np.maximum(1, TOLERANCE * targets)).all():
            return True
        # Groups with the same counts are interchangeable, so one of each kind is tried.
        members = [np.flatnonzero(parts == part) for part in range(len(targets))]
        kinds = [groups[np.unique(counts[groups], axis=0, return_index=True)[1]] for groups in members]
        best_gain, best = 1e-6, None
        for source, sink in permutations(range(len(targets)), 2):
            # The last row stands for taking nothing back.
            returned = np.vstack([counts[kinds[sink]], np.zeros_like(counts[:1])])
            moved = counts[kinds[source], None] - returned  # (sent, returned, classes)
            before = cost(held[source], source) + cost(held[sink], sink)
            gains = before - cost(held[source] - moved, source) - cost(held[sink] + moved, sink)
            if gains.size and gains.max() > best_gain:
                sent, back = np.unravel_index(gains.argmax(), gains.shape)
                best_gain, best = gains.max(), (source, sink, kinds[source][sent], kinds[sink][back : back + 1])
        if best is None:
            return bool(held.all())
        source, sink, outgoing, incoming = best
        parts[outgoing], parts[incoming] = sink, source
