"""Is a difference between two filters, judged on the same messages, more than chance?

Every test is paired and uses no random numbers. Each treats the messages as independent and the
two models as given, so it says nothing of how much a model would change with other training mail.
"""

import math

import numpy as np
from scipy.special import bdtr, ndtr

from arcfilter.evaluation.measures import placements
from arcfilter.training.dataset import Bools, Floats, Indices


def sign_test(worse: int, better: int) -> float:
    """One-sided and exact: the chance of `worse` or more heads in `worse + better` tosses."""
    return float(bdtr(better, worse + better, 0.5)) if worse else 1.0


def cost_test(first_wrong: Bools, second_wrong: Bools, spam: Bools, cost: float = 1.0) -> float:
    """The two-sided p-value of the difference in λ·FP + FN, which is what TCR measures.

    Exact: if the filters are alike, each message that only one gets wrong is a coin toss.
    With λ = 1 this is McNemar's test.
    """
    change = first_wrong.astype(int) - second_wrong
    observed = abs(cost * change[~spam].sum() + change[spam].sum())
    ham_tosses, spam_tosses = np.count_nonzero(change[~spam]), np.count_nonzero(change[spam])
    # For each way the ham could fall, the chance that the spam takes the sum to -observed or less.
    heads = np.arange(ham_tosses + 1)
    chances = np.diff(_at_most(heads, int(ham_tosses)), prepend=0.0)
    most = (spam_tosses - observed - cost * (2 * heads - ham_tosses)) / 2
    tail = chances @ _at_most(np.floor(most + 1e-9).astype(np.intp), int(spam_tosses))
    return min(1.0, 2 * float(tail))


def auc_difference(first: Floats, second: Floats, spam: Bools) -> tuple[float, float]:
    """The first scores' AUC less the second's, and the standard error of that (DeLong's method).

    Both are NaN with fewer than two messages of either class.
    """
    if min(spam.sum(), (~spam).sum()) < 2:
        return math.nan, math.nan
    pairs = zip(placements(first, spam), placements(second, spam), strict=True)
    on_ham, on_spam = (ours - theirs for ours, theirs in pairs)
    return float(on_spam.mean()), standard_error(on_ham, on_spam)


def auc_test(first: Floats, second: Floats, spam: Bools) -> float:
    """The two-sided p-value of the difference in AUC."""
    difference, error = auc_difference(first, second, spam)
    if error == 0:
        return 0.0 if difference else 1.0
    return 2 * float(ndtr(-abs(difference) / error))


def standard_error(on_ham: Floats, on_spam: Floats) -> float:
    """Of an AUC, or a difference of two, from the placements of the ham and of the spam."""
    return math.sqrt(sum(float(side.var(ddof=1)) / len(side) for side in (on_ham, on_spam)))


def _at_most(heads: Indices, tosses: int) -> Floats:
    return np.where(heads < 0, 0.0, bdtr(np.clip(heads, 0, tosses), tosses, 0.5))
