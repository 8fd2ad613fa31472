"""The feature sets, by the name and version that a model records.

A released version is never edited. A change of features is a new version beside it, so that
every stored model goes on scoring as it did.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from arcfilter.mail.content import Message

    # One entry per channel: distinct 32-bit hashes, packed in the machine's byte order.
    Features = tuple[bytes, ...]

    class FeatureSet(Protocol):
        """What the module of one version provides."""

        def extract(self, message: Message) -> Features: ...
        def name_features(self, message: Message) -> list[dict[int, str]]: ...


# Channel 0 holds the single words and all that is like them; learners from the papers use it alone.
WORDS = 0
PAIRS = 1
OPENING = 2
HEADERS = 3

MAIL = ("mail", 1)
PAPER = ("paper", 1)
CURRENT = {"mail": MAIL, "paper": PAPER}
_MODULES = {MAIL: "arcfilter.features.mail_v1", PAPER: "arcfilter.features.paper_v1"}
_CHANNELS = {MAIL: 4, PAPER: 1}


def channel_count(feature_set: tuple[str, int]) -> int:
    """Zero for a feature set that this release does not have."""
    return _CHANNELS.get(feature_set, 0)


def open_feature_set(feature_set: tuple[str, int]) -> FeatureSet:
    """Import the one version that is asked for."""
    module: FeatureSet = __import__(_MODULES[feature_set], fromlist=["extract"])
    return module
