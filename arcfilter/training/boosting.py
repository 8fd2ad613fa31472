"""The arcing loop (arcing paper, section 2.5); AdaBoost.M1 and Arc-x4 each supply one step."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from arcfilter.model.members import Member
from arcfilter.training.bayes import earned_vote, fit_bayes
from arcfilter.training.dataset import Bools, Floats
from arcfilter.training.selection import Selection

# From the probabilities p(n) to the weights that the next member is trained with.
Presenter = Callable[[Floats], Floats]


class Step(Protocol):
    probabilities: Floats

    def update(self, wrong: Bools) -> float | None:
        """Move the probabilities on. Returns the member's weighted vote, or None to drop it."""


class AdaBoost:
    def __init__(self, trust: Floats) -> None:
        self._start = self.probabilities = trust / trust.sum()

    def update(self, wrong: Bools) -> float | None:
        # The paper prints d(n) = 1 for a right answer; it is 1 for a wrong one.
        error = float(self.probabilities[wrong].sum())
        vote = earned_vote(error, len(wrong))
        if error and vote:
            grown = np.where(wrong, (1 - error) / error, 1.0) * self.probabilities
            self.probabilities = grown / grown.sum()
        else:
            # β is infinite or at most 1. The paper is silent, so start afresh.
            self.probabilities = self._start
        return vote or None


class ArcX4:
    def __init__(self, trust: Floats) -> None:
        self._trust = trust
        self._mistakes = np.zeros(len(trust))
        self.probabilities = trust / trust.sum()

    def update(self, wrong: Bools) -> float | None:
        error = float(self.probabilities[wrong].sum())
        self._mistakes += wrong
        grown = self._trust * (1 + self._mistakes**4)
        self.probabilities = grown / grown.sum()
        return earned_vote(error, len(wrong))


def resampling(rng: np.random.Generator) -> Presenter:
    """How often each message comes up in N draws with replacement."""
    return lambda probabilities: rng.multinomial(len(probabilities), probabilities).astype(float)


def reweighting(probabilities: Floats) -> Floats:
    """Scaled to N messages, or Laplace's two invented ones would swamp the data."""
    return probabilities * len(probabilities)


def boost(
    selection: Selection, step: Step, present: Presenter, members: int, cost: float
) -> list[tuple[Member, float]]:
    """Up to `members` members, each with its vote under weighted voting."""
    kept: list[tuple[Member, float]] = []
    # A dropped member is followed by a fresh start, which fails only if there is nothing to
    # learn. Twice as many rounds are therefore enough, and bound the work when they are not.
    for _ in range(2 * members):
        fitted = fit_bayes(selection, present(step.probabilities), cost, f"round {len(kept) + 1}")
        vote = step.update(fitted.wrong)
        if vote is not None:
            kept.append((fitted.member, vote))
        if len(kept) == members:
            break
    return kept or [(fitted.member, 1.0)]
