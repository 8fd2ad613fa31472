"""The arcing paper's measures (section 2.4), and those of ranking, from scores and labels.

A measure that the messages at hand leave undefined is NaN; a TCR with no mistakes is infinite.
"""

import math
from dataclasses import dataclass

import numpy as np

from arcfilter.training.dataset import Bools, Floats


@dataclass(frozen=True)
class Counts:
    """What a filter did with some labelled mail. `cost` is λ wherever it is asked for."""

    ham: int
    spam: int
    false_positives: int
    false_negatives: int

    @property
    def caught(self) -> int:
        return self.spam - self.false_negatives

    @property
    def spam_recall(self) -> float:
        return _share(self.caught, self.spam)

    @property
    def spam_precision(self) -> float:
        return _share(self.caught, self.caught + self.false_positives)

    @property
    def error(self) -> float:
        return self.weighted_error(1)

    def weighted_error(self, cost: float) -> float:
        return _share(self._loss(cost), cost * self.ham + self.spam)

    def baseline_weighted_error(self, cost: float) -> float:
        """The weighted error of having no filter."""
        return _share(self.spam, cost * self.ham + self.spam)

    def tcr(self, cost: float) -> float:
        loss = self._loss(cost)
        return math.inf if self.spam and not loss else _share(self.spam, loss)

    def _loss(self, cost: float) -> float:
        return cost * self.false_positives + self.false_negatives


def count_outcomes(flagged: Bools, spam: Bools) -> Counts:
    return Counts(*(int(np.sum(rows)) for rows in (~spam, spam, flagged & ~spam, ~flagged & spam)))


def placements(scores: Floats, spam: Bools) -> tuple[Floats, Floats]:
    """For each ham and each spam, the share of the other class that it is rightly ordered with.

    A tie counts as half. Either array's mean is the AUC, and their spread gives its variance.
    """
    ham_scores, spam_scores = scores[~spam], scores[spam]
    return 1 - _share_below(ham_scores, spam_scores), _share_below(spam_scores, ham_scores)


def auc(scores: Floats, spam: Bools) -> float:
    """The chance that a spam scores above a ham, with a tie counted as half."""
    if spam.all() or not spam.any():
        return math.nan
    return float(_share_below(scores[spam], scores[~spam]).mean())


def missed_at(scores: Floats, spam: Bools, false_positive_rate: float) -> float:
    """The share of spam missed by the best threshold that flags at most that share of the ham.

    The threshold is chosen with hindsight, so this judges the ranking alone.
    """
    if spam.all() or not spam.any():
        return math.nan
    ham_scores = np.sort(scores[~spam])[::-1]
    allowed = math.floor(round(false_positive_rate * len(ham_scores), 9))
    return float(np.mean(scores[spam] <= ham_scores[allowed])) if allowed < len(ham_scores) else 0.0


def roc_curve(scores: Floats, spam: Bools) -> tuple[Floats, Floats]:
    """The false-positive rate and the share of spam missed, as the threshold comes down."""
    thresholds = np.append(np.unique(scores)[::-1], -np.inf)
    passed = [
        np.searchsorted(np.sort(scores[rows]), thresholds, "right") / rows.sum()
        for rows in (~spam, spam)
    ]
    return 1 - passed[0], passed[1]


def _share_below(scores: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    twice = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return twice / (2.0 * len(others))


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
