"""Run each ensemble again with fewer members, for the plot of error against K."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arcfilter.evaluation.experiment import Experiment, run_trials
from arcfilter.evaluation.results import Result
from arcfilter.evaluation.trials import Trial
from arcfilter.executor import Executor
from arcfilter.training.arc import DEFAULT_ROUNDS
from arcfilter.training.paper_learners import DEFAULT_MEMBERS

_POINTS = 12
_POINTS_WITH_INNER_FOLDS = 4  # each costs a whole training run for every fold


def size_curves(
    experiment: Experiment, featured: Sequence[Result], executor: Executor
) -> dict[str, dict[int, Result]]:
    """By learner, then by K in rising order. Naive Bayes has one member, and is left out."""
    ensembles = [result for result in featured if result.trial.learner != "nb"]
    trials = [smaller for result in ensembles for smaller in _smaller(result.trial)]
    curves: dict[str, dict[int, Result]] = {}
    for result in (*run_trials(experiment, trials, executor), *ensembles):
        curves.setdefault(result.trial.learner, {})[_size(result.trial)] = result
    return curves


def _smaller(trial: Trial) -> list[Trial]:
    points = _POINTS if trial.rule == "members" else _POINTS_WITH_INNER_FOLDS
    # Odd, so that a majority is never tied.
    sizes = sorted({int(size) | 1 for size in np.geomspace(1, _size(trial), points)[:-1]})
    return [
        replace(trial, settings=replace(trial.settings, members=size))
        for size in sizes
        if size < _size(trial)
    ]


def _size(trial: Trial) -> int:
    return trial.settings.members or (DEFAULT_ROUNDS if trial.learner == "arc" else DEFAULT_MEMBERS)
