"""Is the candidate worse than the live model on recent mail? Objections are in plain words.

A difference has to be both large and unlikely to be chance, so that noise refuses nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arcfilter.evaluation.measures import auc, count_outcomes
from arcfilter.retraining.candidate import Candidate, Trial
from arcfilter.retraining.incumbent import Incumbent
from arcfilter.retraining.syllabus import Syllabus
from arcfilter.training.dataset import Bools, Floats
from arcfilter.training.intervals import rate_interval

# One-sided. Losing good mail is the graver fault, so less evidence of it is enough.
BUDGET_CHANCE = 0.05
WORSE_CHANCE = 0.01
_WORSE_ERRORS = 2.33  # standard errors, for the same chance
# A threshold that few ham messages set moves the catch rate this much from night to night.
LEAST_LOST_SPAM = 0.15
LEAST_LOST_AUC = 0.01
FALSE_POSITIVE_COST = 9  # in missed spams: the paper's middle λ
# A label that nobody confirmed sides with the model that gave it, even where that one was wrong.
UNCONFIRMED_COUNTS = 0.5


@dataclass(frozen=True)
class Result:
    false_positives: int
    missed: int
    auc: float | None


@dataclass(frozen=True)
class Comparison:
    ham: int
    spam: int
    unseen_by_live: bool
    live: Result
    candidate: Result


def compare(syllabus: Syllabus, live: Incumbent, trial: Trial) -> Comparison:
    spam = syllabus.spam[trial.rows]

    def result(scores: Floats, threshold: float) -> Result:
        counts, ranked = count_outcomes(scores > threshold, spam), auc(scores, spam)
        return Result(
            counts.false_positives, counts.false_negatives, None if np.isnan(ranked) else ranked
        )

    old = result(live.scores[trial.rows], live.model.threshold)
    new = result(trial.scores, trial.threshold)
    return Comparison(int((~spam).sum()), int(spam.sum()), trial.fair, old, new)


def objections(syllabus: Syllabus, live: Incumbent, candidate: Candidate) -> Iterator[str]:
    trial = candidate.trial
    # A model is flattered by mail that it learned, so then a defeat needs a second proof.
    if trial is None or not (trial.fair or _promises_less(live, candidate)):
        return
    seen, rows = compare(syllabus, live, trial), trial.rows
    spam, old_scores = syllabus.spam[rows], live.scores[rows]
    old, new = old_scores > live.model.threshold, trial.scores > trial.threshold
    counts = np.where(syllabus.unconfirmed[rows], UNCONFIRMED_COUNTS, 1.0)
    more_fp, fewer_fp = _disagreements(old, new, ~spam, counts)
    more_missed, fewer_missed = _disagreements(~old, ~new, spam, counts)

    budget = syllabus.settings.max_fp
    flagged = int(counts[new & ~spam].sum())
    if rate_interval(flagged, seen.ham)[0] > budget and _beyond(BUDGET_CHANCE, more_fp, fewer_fp):
        yield (
            f"the candidate breaks the false-positive budget of {100 * budget:g}%: of "
            f"{seen.ham:,} recent good messages it calls {seen.candidate.false_positives:,} "
            f"spam, and the live model {seen.live.false_positives:,}"
        )
    lost = more_missed - fewer_missed - FALSE_POSITIVE_COST * max(fewer_fp - more_fp, 0)
    # A budget that the operator has tightened is meant to cost spam.
    if (
        budget >= (live.recorded("settings", "max_fp") or 0)
        and lost > LEAST_LOST_SPAM * seen.spam
        and _beyond(WORSE_CHANCE, more_missed, fewer_missed)
    ):
        yield (
            f"the candidate is significantly worse: of {seen.spam:,} recent spam messages it "
            f"misses {seen.candidate.missed:,}, and the live model {seen.live.missed:,}"
        )
    elif _ranks_worse(old_scores, trial.scores, spam):
        yield (
            f"the candidate is significantly worse at telling {len(rows):,} recent messages "
            f"apart: its AUC is {seen.candidate.auc:.3f}, the live model's {seen.live.auc:.3f}"
        )


def _disagreements(old: Bools, new: Bools, among: Bools, counts: Floats) -> tuple[int, int]:
    """Given where each model errs: the errors of the new one alone, and of the old one alone."""
    return int(counts[among & new & ~old].sum()), int((among & old & ~new).sum())


def _promises_less(live: Incumbent, candidate: Candidate) -> bool:
    """Whether the candidate's cross-validated catch rate is far below what the live one's was."""
    caught, spam = live.recorded("held_out", "caught"), live.recorded("spam")
    if not caught or not spam:
        return False
    promised = rate_interval(int(caught), int(spam))[0]
    return candidate.training.outlook.catch_interval[1] < promised - LEAST_LOST_SPAM


def _beyond(chance: float, worse: int, better: int) -> bool:
    from arcfilter.evaluation.significance import sign_test  # scipy, which most nights never need

    return sign_test(worse, better) < chance


def _ranks_worse(old: Floats, new: Floats, spam: Bools) -> bool:
    if not auc(old, spam) - auc(new, spam) > LEAST_LOST_AUC:  # NaN if a class is absent
        return False
    from arcfilter.evaluation.significance import auc_difference

    lost, error = auc_difference(old, new, spam)
    return lost > _WORSE_ERRORS * error
