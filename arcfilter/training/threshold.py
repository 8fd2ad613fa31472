"""Turn held-out scores into a threshold, a calibration and a forecast."""

import math
from dataclasses import dataclass

import numpy as np

from arcfilter.training.dataset import Bools, Floats
from arcfilter.training.intervals import rate_interval
from arcfilter.training.logistic import fit_logistic

_LEAST_SLOPE = 1e-6


@dataclass(frozen=True)
class Outlook:
    """What the threshold did to mail that the members had not seen."""

    ham: int
    spam: int
    false_positives: int
    caught: int

    @property
    def false_positive_interval(self) -> tuple[float, float]:
        return rate_interval(self.false_positives, self.ham)

    @property
    def catch_interval(self) -> tuple[float, float]:
        return rate_interval(self.caught, self.spam)


def outlook(scores: Floats, spam: Bools, threshold: float) -> Outlook:
    flagged = scores > threshold
    counts = (~spam, spam, flagged & ~spam, flagged & spam)
    return Outlook(*(int(rows.sum()) for rows in counts))


def calibrate(scores: Floats, spam: Bools) -> tuple[float, float]:
    """Slope and intercept from score to log odds (Platt, 1999)."""
    spam_count, ham_count = int(spam.sum()), int((~spam).sum())
    # Soft targets keep the slope finite when the classes do not overlap.
    targets = np.where(spam, (spam_count + 1) / (spam_count + 2), 1 / (ham_count + 2))
    inputs = np.column_stack([scores, np.ones(len(scores))])
    slope, intercept = fit_logistic(inputs, targets, np.ones(len(scores)))
    if slope < _LEAST_SLOPE:  # the scores say nothing, so the prior is all there is
        return _LEAST_SLOPE, math.log((spam_count + 1) / (ham_count + 1))
    return float(slope), float(intercept)


def cost_threshold(calibration: tuple[float, float], cost: float) -> float:
    """The score at which spam is `cost` times as likely as ham: the paper's rule."""
    slope, intercept = calibration
    return (math.log(cost) - intercept) / slope


def budget_threshold(
    scores: Floats, spam: Bools, calibration: tuple[float, float], max_fp: float
) -> float:
    ham = np.sort(scores[~spam])[::-1]
    return max(float(ham[int(len(ham) * max_fp)]), cost_threshold(calibration, 1))
