"""GTUBE, the public test string that every spam filter treats as spam."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.mail.content import Message

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_NORMALISED = GTUBE.lower()


def has_gtube(message: Message) -> bool:
    return any(_NORMALISED in part.text for part in message.parts)
