"""The sampling loop (meta-models paper, section 1): members that do not depend on each other.

Bagging, partition and subspace each supply the samples. These are drawn in the calling process,
so the members are the same wherever they are fitted.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from arcfilter.executor import Executor
from arcfilter.model.members import Member
from arcfilter.training.bayes import Fitted, earned_vote
from arcfilter.training.dataset import Floats, Indices
from arcfilter.training.selection import Selection

Fitter = Callable[[Selection, Floats, float, str], Fitted]


@dataclass(frozen=True)
class Sample:
    """What one member sees; None stands for all. A row may come more than once."""

    name: str
    rows: Indices | None = None
    columns: Indices | None = None


def bags(
    messages: int, members: int, replacement: bool, rng: np.random.Generator
) -> Iterator[Sample]:
    # Without replacement, N draws would give every member the same messages.
    size = messages if replacement else (messages + 1) // 2
    for number in range(1, members + 1):
        yield Sample(f"bag {number}", rows=rng.choice(messages, size, replacement))


def partitions(messages: int, members: int, rng: np.random.Generator) -> Iterator[Sample]:
    parts = np.array_split(rng.permutation(messages), min(members, messages))
    for number, rows in enumerate(parts, 1):
        yield Sample(f"part {number}", rows=rows)


def subspaces(
    features: int, width: int, members: int, rng: np.random.Generator
) -> Iterator[Sample]:
    for number in range(1, members + 1):
        yield Sample(f"subspace {number}", columns=np.sort(rng.permutation(features)[:width]))


def fit_samples(
    selection: Selection, samples: Iterable[Sample], fitter: Fitter, cost: float, executor: Executor
) -> list[tuple[Member, float]]:
    """One member for each sample, with its vote under weighted voting."""
    return list(executor.map(_fit_sample, (selection, fitter, cost), samples))


def _fit_sample(shared: tuple[Selection, Fitter, float], sample: Sample) -> tuple[Member, float]:
    selection, fitter, cost = shared
    weights = selection.trust
    if sample.rows is not None:
        weights = weights * np.bincount(sample.rows, minlength=len(selection))
    if sample.columns is not None:
        selection = selection.narrow(sample.columns)
    fitted = fitter(selection, weights, cost, sample.name)
    error = float(np.average(fitted.wrong, weights=selection.trust))
    return fitted.member, earned_vote(error, len(selection))
