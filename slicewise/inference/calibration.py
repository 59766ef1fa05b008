"""From a model's raw scores to probabilities, and from those to a decision."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slicewise.errors import InputError

# Both penalties act on standardised logits. They matter with 15 cases and fade with hundreds.
SCALE_PENALTY = 0.02
BIAS_PENALTY = 0.25
# Even useless scores keep this much slope, so that their ranks survive.
MIN_SCALE = 0.02
# Float32 rounds a probability to 1 at log-odds of 17. Most held-out cases are kept well short of that.
MAX_LOG_ODDS = 10.0
# The shares of held-out answers, nearest to the decision first, that count as a close call and as unsure.
CLOSE_SHARE, UNSURE_SHARE = 0.01, 0.25
# However well the classes part, an answer with a margin above this is no close call.
WIDEST_CLOSE_CALL = 1.5
# The threshold rises until this share of the hard negatives lie below it, but not past this sensitivity.
HARD_SPECIFICITY, LEAST_SENSITIVITY = 0.95, 0.85


@dataclass(frozen=True)
class Calibration:
    """Probabilities are `softmax(scale * logits + bias)`.

    Args:
        scale: Positive.
        bias: One value a class.
        threshold: With two classes, the probability of class 1 from which that class is chosen. Else None.
        close: The `margin` below which an answer is a close call.
        unsure: That below which it is unsure. To an older model, no answer is close and every answer unsure.
        sensitivity: What the threshold was set for. None if it balances the two errors, and in an older model.
    """

    scale: float
    bias: list[float]
    threshold: float | None = None
    close: float = 0.0
    unsure: float = 1000.0
    sensitivity: float | None = None

    def probabilities(self, logits: ArrayLike) -> np.ndarray:
        """(n, k) logits to (n, k) float64 probabilities."""
        return np.exp(_log_softmax(self.scale * np.asarray(logits, np.float64) + self.bias))


def decide(probabilities: ArrayLike, threshold: float | None) -> np.ndarray:
    """Each case's class index: by the threshold if there is one, else the most probable.

    >>> decide([[0.7, 0.3], [0.9, 0.1]], threshold=0.25).tolist()
    [1, 0]
    """
    values = np.asarray(probabilities)
    return values.argmax(-1) if threshold is None else (values[..., 1] >= threshold).astype(np.int64)


def margin(probabilities: ArrayLike, threshold: float | None) -> np.ndarray:
    """How far each case is from being decided otherwise, in log-odds.

    >>> margin([[0.5, 0.5], [0.8, 0.2]], threshold=0.2).round(2).tolist()
    [1.39, 0.0]
    """
    prior = 1 if threshold is None else np.array([1 - threshold, threshold]).clip(1e-300)
    ranked = np.sort(np.log(np.asarray(probabilities).clip(1e-300)) - np.log(prior))
    return np.asarray(ranked[..., -1] - ranked[..., -2])


def fit_calibration(
    logits: ArrayLike, labels: ArrayLike, *, sensitivity: float | None = None, hard_negatives: ArrayLike | None = None
) -> Calibration:
    """Fit a calibration and a threshold to cases that the model was not trained on.

    Shifting or rescaling the logits does not change the fitted probabilities. The default threshold is the
    prevalence, which is where calibrated probabilities have their best balanced accuracy. It varies much less than
    the best cut of a small held-out set.

    Args:
        logits: (n, k), finite.
        labels: (n,) class indices, with every class present. Of two classes, 1 is the positive one.
        sensitivity: Set the threshold so that new patients can expect at least this sensitivity.
        hard_negatives: (m, 2) held-out logits of negative cases as other hospitals might give them. Without
            `sensitivity`, the threshold is raised to keep most of them out.
    """
    scores, truth = np.asarray(logits, np.float64), np.asarray(labels, np.int64)
    counts = np.bincount(truth, minlength=scores.shape[1])
    _check(scores, counts, sensitivity)

    # Medians and quantiles, so that one wild score does not flatten all the others.
    scores = scores - scores.mean(1, keepdims=True)
    centre = np.mean([np.median(scores[truth == label], axis=0) for label in range(len(counts))], axis=0)
    gaps = np.ptp(scores - centre, axis=1)
    # The floor keeps rounding error in constant scores from passing for a signal.
    spread = max(float(np.quantile(gaps, 0.75) or gaps.max()), 1e-4 * float(np.abs(centre).max())) or 1.0
    max_scale = MAX_LOG_ODDS / max(float(np.quantile(gaps, 0.9)) / spread, 1.0)
    scale, bias = _fit_balanced((scores - centre) / spread, truth, counts, max(max_scale, MIN_SCALE))

    prevalence = counts / counts.sum()
    bias = bias + np.log(prevalence) - scale / spread * centre
    calibration = Calibration(scale / spread, (bias - bias.mean()).tolist())
    threshold = float(prevalence[1]) if len(counts) == 2 else None
    if sensitivity is not None:
        log_odds = np.diff(calibration.scale * scores + calibration.bias)[:, 0]
        cut = _cut_for(sensitivity, np.sort(log_odds[truth == 1]), log_odds[truth == 0])
        threshold = float(np.exp(-np.logaddexp(0, -cut)))
    elif threshold and hard_negatives is not None:
        clear = np.quantile(calibration.probabilities(hard_negatives)[:, 1], HARD_SPECIFICITY)
        highest = np.quantile(
            calibration.probabilities(scores[truth == 1])[:, 1], 1 - LEAST_SENSITIVITY, method="lower"
        )
        threshold = max(threshold, float(min(clear, highest)))
    # With the 0, a share of less than one case is a share of the smallest margin.
    close, unsure = np.quantile([0, *margin(calibration.probabilities(scores), threshold)], [CLOSE_SHARE, UNSURE_SHARE])
    margins = min(float(close), WIDEST_CLOSE_CALL), float(unsure)
    return Calibration(calibration.scale, calibration.bias, threshold, *margins, sensitivity and float(sensitivity))


def _check(scores: np.ndarray, counts: np.ndarray, sensitivity: float | None) -> None:
    if sensitivity is not None and not 0 < sensitivity < 1:
        raise InputError(f"The sensitivity is {sensitivity}. Give a share above 0 and below 1, such as 0.95.")
    if sensitivity is not None and len(counts) != 2:
        raise InputError(f"A sensitivity needs two classes, and there are {len(counts)}. Merge classes or omit it.")
    if not np.isfinite(scores).all():
        raise InputError("The model's scores are not finite, so its training diverged. Lower the learning rate.")
    if not counts.all():
        raise InputError(
            "A class has no validation case, so the model cannot be calibrated. "
            "Give the validation set patients of every class, or merge the rare class into another."
        )


def _fit_balanced(
    scores: np.ndarray, truth: np.ndarray, counts: np.ndarray, max_scale: float
) -> tuple[float, np.ndarray]:
    """Scale and bias as if all classes were equally common, so that shrinking them favours no class."""
    from scipy.optimize import minimize

    classes = len(counts)
    weights = (counts.mean() / counts)[truth, None]
    # Platt's soft targets: n cases with no mistake show an error rate of about 1/n, not of 0.
    targets = (np.eye(classes)[truth] * counts.mean() + 0.5 / classes) / (counts.mean() + 0.5)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, bias = parameters[0], parameters[1:]
        log_probabilities = _log_softmax(scale * scores + bias)
        residuals = weights * (np.exp(log_probabilities) - targets)
        penalty = (SCALE_PENALTY * scale**2 + BIAS_PENALTY * bias @ bias) / 2
        slopes = [(residuals * scores).sum() + SCALE_PENALTY * scale, *(residuals.sum(0) + BIAS_PENALTY * bias)]
        return penalty - (weights * targets * log_probabilities).sum(), np.array(slopes)

    bounds = [(MIN_SCALE, max_scale)] + [(None, None)] * classes
    fitted = minimize(loss, [MIN_SCALE] + [0.0] * classes, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
    return float(fitted[0]), fitted[1:]


def _cut_for(sensitivity: float, positives: np.ndarray, negatives: np.ndarray) -> float:
    """The log-odds that a new positive case exceeds with at least that chance. `positives` is sorted."""
    from scipy.special import stdtrit

    # A new positive case falls below the r-th lowest of n with chance r / (n + 1), whatever the distribution.
    count = len(positives)
    rank = int((1 - sensitivity) * (count + 1) + 1e-9)
    cut = positives[max(rank - 1, 0)]
    if rank == 0 and count > 1:
        # Too few cases to reach that far by rank, so a normal distribution's prediction bound goes on from there.
        reach = stdtrit(count - 1, sensitivity) * positives.std(ddof=1) * np.sqrt(1 + 1 / count)
        cut = min(cut, positives.mean() - reach)
    # Moving halfway to the next negative case costs no held-out specificity, and steps clear of tied scores.
    below = negatives[negatives < cut - 1e-6]
    return float((cut + below.max()) / 2 if len(below) else cut - 1e-3)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
