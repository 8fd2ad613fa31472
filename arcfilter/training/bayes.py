"""Fit one member to weighted messages: Bernoulli naive Bayes, or a look-up table.

A weight counts as that many copies of its message, so zero leaves the message out. A member's
margin is its log odds of spam less log λ: above zero is the paper's "spam" (section 2.3).
"""

import math
from dataclasses import dataclass

import numpy as np

from arcfilter.features.sets import WORDS
from arcfilter.model.members import Member, TableMember
from arcfilter.training.dataset import Bools, Floats
from arcfilter.training.selection import Selection, split_by_class
from arcfilter.training.tables import linear_member, quantise

# A member that repeats the last one's mistakes has an error of exactly 1/2, but for rounding.
_CHANCE = 0.5 - 1e-9


@dataclass(frozen=True)
class Fitted:
    member: Member
    wrong: Bools  # the paper's d(n), for every training message, in the sample or not


def fit_bayes(selection: Selection, weights: Floats, cost: float, name: str) -> Fitted:
    by_class = split_by_class(weights, selection.spam)
    ham, spam = totals = by_class.sum(axis=0)
    present = (selection.sum_by_feature(by_class) + 1) / (totals + 2)
    if_present, if_absent = _log_ratio(present), _log_ratio(1 - present)
    # Start from a message with no feature at all, so that scoring visits only those it has.
    bias = math.log((spam + 1) / (ham + 1)) + float(if_absent.sum()) - math.log(cost)
    steps = if_present - if_absent
    member = linear_member(name, WORDS, selection.keys, steps, bias)
    return Fitted(member, (selection.sum_by_message(steps) + bias > 0) != selection.spam)


def fit_table(selection: Selection, weights: Floats, cost: float, name: str) -> Fitted:
    """One row for each combination of the features, with Laplace-smoothed odds."""
    width = len(selection.keys)
    rows = selection.sum_by_message(np.exp2(np.arange(width))).astype(np.intp)
    counts = np.bincount(2 * rows + selection.spam, weights, 2 << width).reshape(-1, 2)
    steps, scale = quantise(_log_ratio(counts.astype(float) + 1) - math.log(cost))
    member = TableMember(name, WORDS, selection.keys.tobytes(), steps.tobytes(), scale)
    return Fitted(member, (steps[rows] > 0) != selection.spam)


def earned_vote(error: float, messages: int) -> float:
    """log β = log((1 - ε) / ε), and nothing for a member that is no better than chance."""
    # A member with no mistakes would get an infinite vote and silence the rest,
    # so it is charged with half a mistake.
    error = error or 0.5 / messages
    return math.log((1 - error) / error) if error < _CHANCE else 0.0


def _log_ratio(ham_and_spam: Floats) -> Floats:
    return np.log(ham_and_spam[:, 1] / ham_and_spam[:, 0])
