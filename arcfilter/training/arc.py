"""The default learner: a boosted naive Bayes ensemble, and counted members that steady it.

The members' log odds are added, each times its vote. docs/accuracy.md says how the constants
here, in arc_boosted.py and in arc_counted.py were chosen.
"""

from arcfilter.features.sets import HEADERS, OPENING, PAIRS
from arcfilter.model.ensemble import Ensemble
from arcfilter.model.members import Member
from arcfilter.training.arc_boosted import boost
from arcfilter.training.arc_counted import count
from arcfilter.training.dataset import Bools, Dataset
from arcfilter.training.settings import Settings

DEFAULT_ROUNDS = 30
# Six bytes each, so the tables never pass 4.2 MB, however much mail it learns.
DEFAULT_TABLE_SIZE = 700_000
# A counted member picks from at most a table's worth of its commonest features. Those far below
# that rank are never picked, in any of training's folds, and in a large corpus would fill memory.
MOST_COUNTED_KEYS = 4 * DEFAULT_TABLE_SIZE
_BOOSTED_SHARE = 0.15
# Name, channel, vote, share of the table. A counted member gives a mean, hence the larger votes.
_COUNTED = (
    ("counted word pairs", PAIRS, 5.0, 0.5),
    ("counted opening fragments", OPENING, 2.0, 0.2),
    ("counted headers", HEADERS, 2.5, 0.15),
)


def fit(dataset: Dataset, settings: Settings, chosen: Bools | None = None) -> Ensemble:
    """Learn from the chosen rows, or all. Choosing spares a large dataset the copy."""
    spam, channels = dataset.spam, dataset.channels
    trust = dataset.weight if chosen is None else dataset.weight * chosen
    size, rounds = settings.table_size or DEFAULT_TABLE_SIZE, settings.members or DEFAULT_ROUNDS
    members: list[Member] = [boost(channels[0], spam, trust, rounds, int(_BOOSTED_SHARE * size))]
    votes = [1.0]
    for name, channel, vote, share in _COUNTED:
        if channel < len(channels):  # the paper's features have only words
            members.append(count(name, channel, channels[channel], spam, trust, int(share * size)))
            votes.append(vote)
    return Ensemble(members, votes, "product")
