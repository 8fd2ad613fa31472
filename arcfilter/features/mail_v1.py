"""Version 1 of the mail features."""

from __future__ import annotations

from arcfilter.features.tokens import hash_name, hash_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.features.sets import Features
    from arcfilter.mail.content import Message


def _names(message: Message) -> tuple[list[str], list[str]]:
    words = " ".join([message.subject.casefold(), *(part.text for part in message.parts)]).split()
    return words, [f"{a} {b}" for a, b in zip(words, words[1:], strict=False)]


def extract(message: Message) -> Features:
    return tuple(map(hash_names, _names(message)))


def name_features(message: Message) -> list[dict[int, str]]:
    return [{hash_name(name): name for name in names} for names in _names(message)]
