"""Points: the score on SpamAssassin's scale, as every header, reply and log line shows it."""

from arcfilter.model.model import REQUIRED_POINTS

MAX_POINTS = 1000.0


def shown_points(points: float, spam: bool) -> float:
    """Rounded to one decimal, but never across the threshold: clients decide by this number."""
    least, most = (REQUIRED_POINTS, MAX_POINTS) if spam else (-MAX_POINTS, REQUIRED_POINTS - 0.1)
    return round(max(least, min(points, most)), 1) + 0.0  # the sum turns -0.0 into 0.0
