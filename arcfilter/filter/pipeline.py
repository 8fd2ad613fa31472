"""Raw message in, verdict out: the one call that every front end makes."""

from __future__ import annotations

from arcfilter.features.sets import open_feature_set
from arcfilter.filter.gtube import has_gtube
from arcfilter.filter.policy import model_verdict, rule_verdict
from arcfilter.mail.message import read_message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.config.schema import Config
    from arcfilter.filter.verdict import Envelope, Verdict
    from arcfilter.model.model import Model


def judge(
    raw: bytes, model: Model | None, config: Config, envelope: Envelope | None = None
) -> Verdict | None:
    """GTUBE decides first, then the sender lists, then the model. None if nothing could."""
    message = read_message(raw)
    if rule := "gtube" if has_gtube(message) else _list_rule(raw, config, envelope):
        return rule_verdict(rule, model, config, envelope)
    if model is None:
        return None
    features = open_feature_set(model.feature_set).extract(message)
    return model_verdict(model.ensemble.score(features), model, config, envelope)


def _list_rule(raw: bytes, config: Config, envelope: Envelope | None) -> str:
    senders = config.senders
    if not (senders.allow or senders.allow_unverified or senders.block):
        return ""
    from arcfilter.filter.lists import list_rule

    return list_rule(raw, senders, envelope.sender if envelope else "")
