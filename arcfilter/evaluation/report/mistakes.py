"""A result's worst mistakes, explained by the very models that made them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arcfilter.errors import SourceError
from arcfilter.evaluation.results import Result
from arcfilter.mail.message import read_message
from arcfilter.model.evidence import STARTING_POINT, explain
from arcfilter.model.model import Model
from arcfilter.training.corpus import Origin

MOST_MISTAKES = 8  # of each kind
MOST_EVIDENCE = 8


@dataclass(frozen=True)
class Mistake:
    name: str
    subject: str
    margin: float
    evidence: list[tuple[str, float]]  # empty if the message has gone since it was read


def worst_mistakes(result: Result, origins: Sequence[Origin], spam: bool) -> list[Mistake]:
    """Among the spam or the ham, farthest from the threshold first. One origin per tested row."""
    margins = result.margins
    wrong = np.flatnonzero(result.wrong & (result.spam == spam))
    worst = wrong[np.argsort(-np.abs(margins[wrong]), kind="stable")[:MOST_MISTAKES]]
    return [
        Mistake(
            origins[row].name,
            origins[row].subject,
            float(margins[row]),
            _evidence(result.models[result.fold_of[row]], origins[row]),
        )
        for row in worst.tolist()
    ]


def _evidence(model: Model, origin: Origin) -> list[tuple[str, float]]:
    try:
        raw = origin.read()
    except (OSError, SourceError):
        return []
    evidence = explain(model, read_message(raw)).evidence
    words = [item for item in evidence if item[0] != STARTING_POINT][:MOST_EVIDENCE]
    return words + [item for item in evidence if item[0] == STARTING_POINT]
