"""Every learner from the two papers: settings in, an ensemble out whose decision point is zero.

docs/algorithms.md lists where they depart from the papers.
"""

import math

import numpy as np

from arcfilter.executor import Executor, InlineExecutor
from arcfilter.model.codec import MAX_TABLE_FEATURES
from arcfilter.model.ensemble import Ensemble
from arcfilter.model.members import Member
from arcfilter.training import boosting, sampling
from arcfilter.training.bayes import fit_bayes, fit_table
from arcfilter.training.dataset import Dataset
from arcfilter.training.selection import Selection, select_features
from arcfilter.training.settings import Settings

DEFAULT_FEATURES = 700  # M: the top of the arcing paper's range
# A table sees about a dozen features, and most of a dozen drawn from 700 are absent from any one
# message. On Ling-Spam, M = 50, 200 and 700 miss 138, 275 and 377 spams and flag 4, 1 and 0 hams.
DEFAULT_TABLE_FEATURES = 50
DEFAULT_MEMBERS = 15  # K: the arcing paper's
DEFAULT_COMBINE = {
    "nb": "product",  # of one member: its log odds
    "adaboost": "weighted",
    "adaboost-reweight": "weighted",
    "arc-x4": "majority",
    # These members mostly agree, even when wrong, so no count of their votes keeps a budget.
    "bagging": "product",
    "partition": "product",
    "subspace": "product",
}


def fit(
    dataset: Dataset, settings: Settings, rng: np.random.Generator, executor: Executor
) -> Ensemble:
    selection = select_features(dataset, feature_count(settings))
    return fit_selection(selection, settings, rng, executor)


def feature_count(settings: Settings) -> int:
    default = DEFAULT_TABLE_FEATURES if _has_tables(settings) else DEFAULT_FEATURES
    return settings.features or default


def fit_selection(
    selection: Selection, settings: Settings, rng: np.random.Generator, executor: Executor
) -> Ensemble:
    """As `fit`, for a caller that ranks the features once and tries many settings on them."""
    members, votes = zip(*_fit_members(selection, settings, rng, executor), strict=True)
    combine = settings.combine or DEFAULT_COMBINE[settings.learner]
    if combine != "weighted" or not any(votes):
        votes = (1.0,) * len(members)
    elif settings.cost is None:
        # The threshold will come from other fits, whose votes add up to other totals. Unscaled,
        # it can lie above any score that this one gives.
        votes = tuple(vote / math.fsum(votes) for vote in votes)
    return Ensemble(members, votes, combine)


def _fit_members(
    selection: Selection, settings: Settings, rng: np.random.Generator, executor: Executor
) -> list[tuple[Member, float]]:
    learner, cost = settings.learner, settings.cost or 1.0
    count = settings.members or DEFAULT_MEMBERS
    if learner in ("adaboost", "adaboost-reweight", "arc-x4"):
        step = boosting.ArcX4 if learner == "arc-x4" else boosting.AdaBoost
        reweight = learner == "adaboost-reweight"
        present = boosting.reweighting if reweight else boosting.resampling(rng)
        return boosting.boost(selection, step(selection.trust), present, count, cost)
    if learner == "nb":
        everything = [sampling.Sample("naive Bayes")]
        return sampling.fit_samples(selection, everything, fit_bayes, cost, InlineExecutor())
    tables = _has_tables(settings)
    if learner == "bagging":
        samples = sampling.bags(len(selection), count, settings.replacement, rng)
    elif learner == "partition":
        samples = sampling.partitions(len(selection), count, rng)
    else:
        samples = sampling.subspaces(len(selection.keys), _width(selection, tables), count, rng)
    fitter = fit_table if tables else fit_bayes
    return sampling.fit_samples(selection, samples, fitter, cost, executor)


def _has_tables(settings: Settings) -> bool:
    return settings.learner == "subspace" and settings.member_kind == "table"


def _width(selection: Selection, tables: bool) -> int:
    """How many features a subspace member gets: half, but no table has more rows than messages."""
    half = (len(selection.keys) + 1) // 2
    return min(half, len(selection).bit_length() - 1, MAX_TABLE_FEATURES) if tables else half
