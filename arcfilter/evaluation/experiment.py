"""Run trials over folds. A fit is handed its training rows and nothing else.

Each fold's model is the one that `arcfilter train` would make from those rows with that seed, and
is scored as the filter scores, so a result depends neither on --jobs nor on the other trials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from arcfilter.evaluation.protocols import Split
from arcfilter.evaluation.results import Result
from arcfilter.evaluation.trials import Trial
from arcfilter.executor import Executor, InlineExecutor
from arcfilter.model.model import Model
from arcfilter.progress import with_progress
from arcfilter.training.dataset import Dataset, Floats
from arcfilter.training.paper_learners import feature_count, fit_selection
from arcfilter.training.selection import select_features
from arcfilter.training.settings import Settings
from arcfilter.training.tables import score_dataset
from arcfilter.training.threshold import cost_threshold
from arcfilter.training.train import train_model


@dataclass(frozen=True)
class Experiment:
    datasets: Mapping[tuple[str, int], Dataset]  # the same messages, by feature set
    split: Split


@dataclass(frozen=True)
class _Task:
    """One learner's trials on one fold, together so that the features are ranked once."""

    fold: int
    trials: list[Trial]
    keep_models: bool


@dataclass(frozen=True)
class _Outcome:
    scores: Floats
    threshold: float
    model: Model | None


def run_trials(
    experiment: Experiment, trials: Sequence[Trial], executor: Executor, keep_models: bool = False
) -> list[Result]:
    """One result for each trial, in order. A learner's trials share a feature set and a rule."""
    tasks = [
        _Task(fold, [trial for trial in trials if trial.learner == learner], keep_models)
        for learner in dict.fromkeys(trial.learner for trial in trials)
        for fold in range(len(experiment.split.folds))
    ]
    if len(tasks) == 1:  # no folds to spread, so let the learner spread its own work
        done = (_run_task(experiment, task, executor) for task in tasks)
    else:
        done = (outcomes for outcomes in executor.map(_run_task, experiment, tasks))
    by_trial: dict[Trial, list[_Outcome]] = {trial: [] for trial in trials}
    for outcomes in with_progress(done, "Evaluating", len(tasks), "folds"):
        for trial, outcome in outcomes.items():
            by_trial[trial].append(outcome)
    return [_pool(experiment, trial, by_trial[trial]) for trial in trials]


def _run_task(
    experiment: Experiment, task: _Task, executor: Executor | None = None
) -> dict[Trial, _Outcome]:
    dataset = experiment.datasets[task.trials[0].feature_set]
    fold = experiment.split.folds[task.fold]
    models = _fit_models(dataset.take(fold.train), task.trials, executor or InlineExecutor())
    test = dataset.take(fold.test)
    scores = {settings: score_dataset(model.ensemble, test) for settings, model in models.items()}
    outcomes = {}
    for trial in task.trials:
        model = models[trial.settings]
        odds = trial.rule == "odds"
        threshold = cost_threshold(model.calibration, trial.cost) if odds else model.threshold
        kept = model if task.keep_models else None
        outcomes[trial] = _Outcome(scores[trial.settings], threshold, kept)
    return outcomes


def _fit_models(train: Dataset, trials: list[Trial], executor: Executor) -> dict[Settings, Model]:
    fits = dict.fromkeys(trial.settings for trial in trials)
    if trials[0].rule != "members":
        return {settings: train_model(train, settings, executor).model for settings in fits}
    # The threshold is zero, so the inner folds that train_model would run can be spared.
    ranked = select_features(train, max(map(feature_count, fits)))
    models = {}
    for settings in fits:
        selection = ranked.narrow(slice(feature_count(settings)))
        rng = np.random.default_rng(settings.seed)
        ensemble = fit_selection(selection, settings, rng, InlineExecutor())
        models[settings] = Model(ensemble, train.feature_set)
    return models


def _pool(experiment: Experiment, trial: Trial, outcomes: list[_Outcome]) -> Result:
    split = experiment.split
    return Result(
        trial,
        experiment.datasets[trial.feature_set].spam[split.tested],
        split.fold_of,
        np.concatenate([outcome.scores for outcome in outcomes]),
        np.array([outcome.threshold for outcome in outcomes]),
        [outcome.model for outcome in outcomes if outcome.model],
    )
