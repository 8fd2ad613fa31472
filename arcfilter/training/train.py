"""Dataset in, model out: fit the ensemble, and set its threshold on mail that it has not seen."""

import os
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import numpy as np

from arcfilter.executor import Executor, InlineExecutor
from arcfilter.model.ensemble import Ensemble
from arcfilter.model.model import Model
from arcfilter.progress import with_progress
from arcfilter.training import arc
from arcfilter.training.dataset import Bools, Dataset, Floats, Indices
from arcfilter.training.learned import note_learned
from arcfilter.training.settings import Settings
from arcfilter.training.tables import score_dataset
from arcfilter.training.threshold import (
    Outlook,
    budget_threshold,
    calibrate,
    cost_threshold,
    outlook,
)
from arcfilter.version import VERSION

INNER_FOLDS = 4
# Folds are dealt runs of mail, not single messages, so that a thread or a campaign stays together.
_RUNS = 32
_SCORED_AT_ONCE = 20_000  # messages, since they are copied for it
LEAST_TO_ACT = 200  # messages of each class, below which a model only tags
LINGSPAM_ONLY = "it was trained on Ling-Spam alone, which is not like anyone's mail"


@dataclass(frozen=True)
class Training:
    model: Model
    held_out: Floats  # each row's score from an ensemble that was fitted without it
    outlook: Outlook


def train_model(
    dataset: Dataset, settings: Settings, executor: Executor, tag_only: str = ""
) -> Training:
    folds = inner_folds(dataset.spam)
    tasks: list[int | None] = np.unique(folds[folds >= 0]).tolist()
    ensemble = None
    if settings.learner == "partition":  # its members are themselves spread over the workers
        ensemble = fit_ensemble(dataset, settings, executor)
    else:
        tasks.insert(0, None)  # the fit on everything: the longest, so the first to start
    held_out = np.zeros(len(dataset))
    results = executor.map(_fit_and_score, (dataset, settings, folds), tasks)
    for fold, result in zip(
        tasks, with_progress(results, "Training", len(tasks), "fits"), strict=True
    ):
        if isinstance(result, Ensemble):
            ensemble = result
        else:
            held_out[folds == fold] = result
    assert ensemble is not None
    if (lone := np.flatnonzero(folds < 0)).size:
        held_out[lone] = score_dataset(ensemble, dataset.take(lone))
    return finish_model(ensemble, dataset, held_out, settings, tag_only)


def fit_ensemble(
    dataset: Dataset, settings: Settings, executor: Executor, chosen: Bools | None = None
) -> Ensemble:
    """Learn from the chosen rows, or all."""
    if settings.learner == "arc":
        return arc.fit(dataset, settings, chosen)
    from arcfilter.training import paper_learners

    if chosen is not None:
        dataset = dataset.take(np.flatnonzero(chosen))
    return paper_learners.fit(dataset, settings, np.random.default_rng(settings.seed), executor)


def finish_model(
    ensemble: Ensemble, dataset: Dataset, held_out: Floats, settings: Settings, tag_only: str = ""
) -> Training:
    """Add what is learned from held-out scores: calibration, threshold and the points scale."""
    calibration = calibrate(held_out, dataset.spam)
    threshold = choose_threshold(held_out, dataset.spam, calibration, settings)
    expected = outlook(held_out, dataset.spam, threshold)
    if not tag_only and min(expected.ham, expected.spam) < LEAST_TO_ACT:
        tag_only = f"it was trained on fewer than {LEAST_TO_ACT} messages of one class"
    model = Model(
        ensemble,
        dataset.feature_set,
        threshold,
        calibration,
        calibration[0],
        tag_only,
        origin=_origin(settings, expected) | {"learned": note_learned(dataset)},
    )
    return Training(model, held_out, expected)


def choose_threshold(
    held_out: Floats, spam: Bools, calibration: tuple[float, float], settings: Settings
) -> float:
    if settings.cost is None:
        return budget_threshold(held_out, spam, calibration, settings.max_fp)
    if settings.learner == "arc":
        return cost_threshold(calibration, settings.cost)
    return 0.0  # each member has already applied the cost


def inner_folds(spam: Bools) -> Indices:
    """Each row's fold. The only message of a class cannot be held out, and gets -1."""
    folds = np.full(len(spam), -1, np.intp)
    for members in (spam, ~spam):
        if (count := int(members.sum())) > 1:
            folds[members] = np.arange(count) * min(_RUNS, count) // count % INNER_FOLDS
    return folds


def _fit_and_score(
    shared: tuple[Dataset, Settings, Indices], fold: int | None
) -> Ensemble | Floats:
    """A fold's scores from an ensemble fitted on the others, or for None the whole ensemble."""
    dataset, settings, folds = shared
    if fold is None:
        return fit_ensemble(dataset, settings, InlineExecutor())
    ensemble = fit_ensemble(dataset, settings, InlineExecutor(), folds != fold)
    rows = np.flatnonzero(folds == fold)
    parts = np.array_split(rows, 1 + len(rows) // _SCORED_AT_ONCE)
    return np.concatenate([score_dataset(ensemble, dataset.take(part)) for part in parts])


def _origin(settings: Settings, expected: Outlook) -> dict[str, object]:
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "")  # for a build that can be repeated
    now = datetime.fromtimestamp(int(fixed), UTC) if fixed.isdecimal() else datetime.now(UTC)
    return {
        "learner": settings.learner,
        "settings": asdict(settings),
        "ham": expected.ham,
        "spam": expected.spam,
        "held_out": {"false_positives": expected.false_positives, "caught": expected.caught},
        "trained": now.isoformat(timespec="seconds"),
        "release": VERSION,
    }
