"""What is to be measured: one Trial for each learner, M and λ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from arcfilter.training.paper_learners import feature_count
from arcfilter.training.settings import Settings

DEFAULT_COSTS = (1.0, 9.0, 999.0)

# Where the line between ham and spam comes from:
#   members  λ is applied inside each member, as in the paper, so each λ is a fit of its own
#   budget   the false-positive budget, whatever λ is
#   odds     the score at which the calibrated odds of spam are λ
Rule = Literal["members", "budget", "odds"]


@dataclass(frozen=True)
class Trial:
    settings: Settings  # of the fit; trials with equal settings share one
    feature_set: tuple[str, int]
    cost: float  # λ
    rule: Rule

    @property
    def learner(self) -> str:
        return self.settings.learner

    @property
    def label(self) -> str:
        features = self.settings.features
        return f"{self.learner}, M={features}" if features else self.learner

    def describe_rule(self) -> str:
        if self.rule == "members":
            return "fitted anew for each λ, which each member applies, as in the paper"
        if self.rule == "odds":
            return "judged where the calibrated odds of spam are λ, set inside each training fold"
        return (
            f"judged at its threshold for --max-fp {self.settings.max_fp:g}, set inside each "
            "training fold; λ only weights the measures"
        )


def plan_trials(
    settings: Settings,
    feature_set: tuple[str, int],
    features: Sequence[int],
    costs: Sequence[float],
    by_budget: bool,
) -> list[Trial]:
    """One learner's trials. Empty `features` or `costs` stand for the defaults."""
    rule: Rule = "budget" if by_budget else "members"
    cuts: Sequence[int | None] = features or [feature_count(settings)]
    if settings.learner == "arc":
        rule = "odds" if costs and not by_budget else "budget"
        cuts, settings = [None], replace(settings, combine=None)
    return [
        Trial(
            replace(settings, features=cut, cost=cost if rule == "members" else None),
            feature_set,
            cost,
            rule,
        )
        for cost in costs or DEFAULT_COSTS
        for cut in cuts
    ]
