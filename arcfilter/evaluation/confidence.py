"""95% intervals for the measures that are not a plain rate. None uses random numbers."""

import math

from scipy.special import expit, gammaincinv, logit, ndtri

from arcfilter.evaluation.measures import Counts, placements
from arcfilter.evaluation.significance import standard_error
from arcfilter.training.dataset import Bools, Floats

Interval = tuple[float, float]

_TAIL = 0.025


def weighted_error_interval(counts: Counts, cost: float) -> Interval:
    """The gamma interval for a weighted sum of rare counts, here λ·FP + FN.

    Unlike a bootstrap, it knows that no false positives in a few thousand does not mean none ever.
    """
    loss = cost * counts.false_positives + counts.false_negatives
    variance = cost**2 * counts.false_positives + counts.false_negatives
    dearest = max(cost, 1.0)  # the upper end allows for one more of the dearest mistake
    low = _gamma_quantile(_TAIL, loss, variance) if variance else 0.0
    high = _gamma_quantile(1 - _TAIL, loss + dearest, variance + dearest**2)
    whole = cost * counts.ham + counts.spam
    return low / whole, min(high / whole, 1.0)


def tcr_interval(counts: Counts, cost: float) -> Interval:
    low, high = weighted_error_interval(counts, cost)
    baseline = counts.baseline_weighted_error(cost)
    return baseline / high, baseline / low if low else math.inf


def auc_interval(scores: Floats, spam: Bools) -> Interval:
    """DeLong's, taken on the log odds of the AUC so that it stays below 1."""
    pairs = min(int(spam.sum()), int((~spam).sum()))
    if pairs < 2:
        return 0.0, 1.0
    on_ham, on_spam = placements(scores, spam)
    area = float(on_spam.mean())
    if area in (0, 1):
        # There is no spread to go by, but this many independent pairs all fell the same way.
        bound = _TAIL ** (1 / pairs)
        return (bound, 1.0) if area else (0.0, 1 - bound)
    reach = -ndtri(_TAIL) * standard_error(on_ham, on_spam) / (area * (1 - area))
    return float(expit(logit(area) - reach)), float(expit(logit(area) + reach))


def _gamma_quantile(share: float, mean: float, variance: float) -> float:
    return float(gammaincinv(mean**2 / variance, share)) * variance / mean
