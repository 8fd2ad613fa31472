"""An ensemble with all that turns its score into a verdict."""

from __future__ import annotations

import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from arcfilter.model.ensemble import Ensemble

REQUIRED_POINTS = 5.0


class Model:
    """Treated as immutable, so threads share one and a reload swaps the whole."""

    __slots__ = (
        "ensemble",
        "feature_set",
        "threshold",
        "calibration",
        "points_per_score",
        "tag_only",
        "starter",
        "origin",
        "id",
    )

    def __init__(
        self,
        ensemble: Ensemble,
        feature_set: tuple[str, int],
        threshold: float = 0.0,
        calibration: tuple[float, float] = (1.0, 0.0),
        points_per_score: float = 1.0,
        tag_only: str = "",
        starter: bool = False,
        origin: dict[str, Any] | None = None,
        id: str = "",
    ) -> None:
        self.ensemble = ensemble
        self.feature_set = feature_set
        self.threshold = threshold  # spam is strictly above it
        self.calibration = calibration  # slope and intercept, from score to log odds
        self.points_per_score = points_per_score
        self.tag_only = tag_only  # why it may do no more than tag; empty if it may
        self.starter = starter
        self.origin = origin or {}  # learner, settings, counts, date: for people, not for scoring
        self.id = id  # set by the codec; a digest of everything but `origin`

    def is_spam(self, score: float) -> bool:
        return score > self.threshold

    def probability(self, score: float) -> float:
        slope, intercept = self.calibration
        log_odds = slope * score + intercept
        smaller = math.exp(-abs(log_odds))
        return (1.0 if log_odds >= 0 else smaller) / (1 + smaller)

    def points(self, score: float) -> float:
        """The score on SpamAssassin's scale, where the threshold is 5.0."""
        return REQUIRED_POINTS + (score - self.threshold) * self.points_per_score
