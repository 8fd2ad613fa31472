"""What a trial gave, and how learners compare."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from arcfilter.evaluation.measures import Counts, auc, count_outcomes
from arcfilter.evaluation.significance import auc_test, cost_test
from arcfilter.evaluation.trials import Trial
from arcfilter.model.model import Model
from arcfilter.training.dataset import Bools, Floats, Indices


@dataclass(frozen=True, eq=False)
class Result:
    """`spam`, `fold_of` and `scores` have one entry per tested message; the rest, one per fold."""

    trial: Trial
    spam: Bools
    fold_of: Indices
    scores: Floats
    thresholds: Floats
    models: list[Model] = field(default_factory=list)  # empty unless they were asked for

    @property
    def margins(self) -> Floats:
        """How far each score is above its fold's threshold."""
        return self.scores - self.thresholds[self.fold_of]

    @property
    def flagged(self) -> Bools:
        return self.margins > 0

    @property
    def wrong(self) -> Bools:
        return self.flagged ^ self.spam

    @cached_property
    def counts(self) -> Counts:
        return count_outcomes(self.flagged, self.spam)

    @property
    def tcr(self) -> float:
        return self.counts.tcr(self.trial.cost)

    @cached_property
    def auc(self) -> float:
        return auc(self.scores, self.spam)

    def by_fold(self) -> list["Result"]:
        folds = (self.fold_of == fold for fold in range(len(self.thresholds)))
        return [
            Result(
                self.trial, self.spam[rows], self.fold_of[rows], self.scores[rows], self.thresholds
            )
            for rows in folds
        ]


@dataclass(frozen=True)
class Comparison:
    first: Result
    second: Result
    cost_p: float  # two-sided, of the difference in TCR
    auc_p: float


def best_results(results: Sequence[Result]) -> list[Result]:
    """For each λ and learner, the M with the highest TCR; of equals, the first."""
    best: dict[tuple[float, str], Result] = {}
    for cost in costs_of(results):
        for result in results:
            key = cost, result.trial.learner
            if result.trial.cost == cost and (key not in best or result.tcr > best[key].tcr):
                best[key] = result
    return list(best.values())


def costs_of(results: Sequence[Result]) -> list[float]:
    return list(dict.fromkeys(result.trial.cost for result in results))


def compare_learners(results: Sequence[Result]) -> list[Comparison]:
    """For each λ, every pair of learners, each at its best M."""
    return [
        Comparison(
            first,
            second,
            cost_test(first.wrong, second.wrong, first.spam, first.trial.cost),
            auc_test(first.scores, second.scores, first.spam),
        )
        for first, second in combinations(best_results(results), 2)
        if first.trial.cost == second.trial.cost
    ]
