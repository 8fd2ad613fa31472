"""Match a message's sender against the allow and block lists. Loaded only if there are any."""

from __future__ import annotations

from arcfilter.config.addresses import canonical_address
from arcfilter.filter.addresses import parse_addresses
from arcfilter.filter.fields import HeaderBlock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.config.filtering import Senders

# Of all the headers of one name together. Mail that has more is never allowed by a list.
MAX_FIELD_BYTES = 1 << 15
_FIELD_OVERHEAD = 16  # counted for each header, so that empty ones use up the limit too


def list_rule(raw: bytes, senders: Senders, envelope_sender: str = "") -> str:
    """ "allow", "block" or "". Where both lists match, the narrower entry wins; then allow."""
    block = HeaderBlock(raw)
    values, complete = _values(block, "from")
    authors = [address for value in values for address in parse_addresses(value)]
    blocked = max(_match(a, senders.block) for a in [*authors, canonical_address(envelope_sender)])
    # With several authors, the one that was verified may not be the one that the reader is shown.
    has_one_author = complete and len(values) == len(authors) == 1
    allowed = _allowed(authors[0], block, senders) if has_one_author else 0
    if allowed and allowed >= blocked:
        return "allow"
    return "block" if blocked else ""


def _allowed(author: str, block: HeaderBlock, senders: Senders) -> int:
    unverified, verified = _match(author, senders.allow_unverified), _match(author, senders.allow)
    if verified <= unverified:
        return unverified
    from arcfilter.filter.authentication import is_verified

    results, _ = _values(block, "authentication-results")
    domain = author.rpartition("@")[2]
    return verified if is_verified(domain, results, senders.authserv_id) else unverified


def _match(address: str, entries: frozenset[str]) -> int:
    """How narrow the narrowest matching entry is: its labels, and more for an address. 0: none."""
    if not address:
        return 0
    if address in entries:
        return len(address) + MAX_FIELD_BYTES
    labels = address.rpartition("@")[2].split(".")
    for dropped in range(len(labels)):
        if ".".join(labels[dropped:]) in entries:
            return len(labels) - dropped
    return 0


def _values(block: HeaderBlock, name: str) -> tuple[list[str], bool]:
    """The headers of one name that lie wholly within the limit, and whether that is all of them."""
    values: list[str] = []
    room = MAX_FIELD_BYTES
    for found, _, start, end in block.fields((name.encode(),)):
        if found == name:
            room -= end - start + _FIELD_OVERHEAD
            if room < 0:
                return values, False
            values.append(block.raw[start:end].translate(None, b"\r\n").decode("utf-8", "replace"))
    return values, True
