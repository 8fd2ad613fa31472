"""From a score or a rule to a verdict, with the action that the settings allow."""

from __future__ import annotations

from arcfilter.filter.points import shown_points
from arcfilter.filter.verdict import Verdict
from arcfilter.model.model import REQUIRED_POINTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.config.schema import Config
    from arcfilter.filter.verdict import Envelope
    from arcfilter.model.model import Model

# The first three are the points that SpamAssassin gives for the same reasons.
RULE_POINTS = {"gtube": 1000.0, "block": 100.0, "allow": -100.0, "released": -100.0}
# Reports of spam, and complaints about the filter, quote spam and must still arrive (RFC 2142).
ALWAYS_REACHABLE = ("postmaster", "abuse")


def model_verdict(
    score: float, model: Model, config: Config, envelope: Envelope | None = None
) -> Verdict:
    spam = model.is_spam(score)
    points = shown_points(model.points(score), spam)
    action = _action(spam, points, model, config, envelope)
    probability = model.probability(score)
    return Verdict(spam, score, probability, points, action, "model", model.id, model.starter)


def rule_verdict(
    rule: str, model: Model | None, config: Config, envelope: Envelope | None = None
) -> Verdict:
    """The verdict of a key of RULE_POINTS, which stands whatever the model would say."""
    points = RULE_POINTS[rule]
    spam = points >= REQUIRED_POINTS
    action = _action(spam, points, model, config, envelope)
    if model is None:
        return Verdict(spam, points, float(spam), points, action, rule, "", False)
    score = model.threshold + (points - REQUIRED_POINTS) / model.points_per_score
    return Verdict(spam, score, float(spam), points, action, rule, model.id, model.starter)


def _action(
    spam: bool, points: float, model: Model | None, config: Config, envelope: Envelope | None
) -> str:
    actions = config.actions
    if not spam or actions.shadow:
        return "deliver"
    if model is None or model.tag_only or model.starter:
        return "tag"
    if actions.spam == "reject" and points <= actions.reject_above:
        return "tag"
    if envelope is not None and any(map(_is_always_reachable, envelope.recipients)):
        return "tag"
    return actions.spam


def _is_always_reachable(recipient: str) -> bool:
    local = recipient.strip("<>").rsplit("@", 1)[0]  # RFC 5321 allows a bare <Postmaster>
    return local.strip('"').partition("+")[0].lower() in ALWAYS_REACHABLE
