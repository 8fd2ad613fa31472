"""Choose quarantine entries by envelope, subject and date. Letter case never matters."""

import email.utils
import math
from collections.abc import Iterable
from dataclasses import dataclass

from arcfilter.state.quarantine_entry import Entry


@dataclass(frozen=True)
class Query:
    recipient: str = ""
    sender: str = ""
    subject: str = ""
    queue_id: str = ""
    since: float = -math.inf
    until: float = math.inf

    def matches(self, entry: Entry) -> bool:
        return (
            self.since <= entry.time < self.until
            and self.subject.casefold() in entry.subject.casefold()
            and self.queue_id.casefold() in ("", entry.queue_id.casefold())
            and (not self.recipient or _any_fits(self.recipient, entry.recipients))
            and (not self.sender or _any_fits(self.sender, _senders(entry)))
        )


def _senders(entry: Entry) -> list[str]:
    """People know a sender by the From header, which for a newsletter is not the envelope's."""
    try:
        authors = email.utils.getaddresses([entry.author])
    except RecursionError:  # hundreds of nested comments
        authors = []
    return [entry.sender or "<>", *(address for _, address in authors)]


def _any_fits(pattern: str, addresses: Iterable[str]) -> bool:
    return any(_fits(pattern.casefold(), address.casefold()) for address in addresses)


def _fits(pattern: str, address: str) -> bool:
    # A whole address is matched whole: a list for bob@ must not hold the mail of jimbob@.
    if pattern.startswith("@"):
        return address.endswith(pattern)
    if pattern.endswith("@"):
        return address.startswith(pattern)
    return address == pattern.strip("<>") if "@" in pattern else pattern in address
