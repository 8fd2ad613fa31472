"""What listing a mail store yields: folders, and an entry for each message in them."""

from collections.abc import Callable
from enum import IntFlag, StrEnum
from typing import NamedTuple

from arcfilter.stores import skips
from arcfilter.stores.stored import Stored
from arcfilter.stores.wrappers import unwrap


class Role(StrEnum):
    HAM = "ham"
    SPAM = "spam"
    TRASH = "trash"
    DRAFTS = "drafts"
    SENT = "sent"
    IGNORED = "ignored"
    UNCLEAR = "unclear"  # named like junk but filed elsewhere: Lists/spam may be mail about spam


class Flag(IntFlag):
    NONE = 0
    SEEN = 1
    REPLIED = 2
    FLAGGED = 4
    DRAFT = 8
    DELETED = 16  # still shown to its reader, struck out
    EXPUNGED = 32  # moved away or removed, and only waiting for the file to be compacted
    JUNK = 64  # a keyword, set by the reader or the mail client


class Found(NamedTuple):
    """A message as its store describes it, before anything is known of its label."""

    stored: Stored
    flags: Flag = Flag.NONE
    arrival: float | None = None  # seconds since 1970; None if only the listing's order tells
    named_time: float | None = None  # in a Maildir file's name, which survives a careless copy
    labels: tuple[str, ...] | None = None  # Gmail's, which stand in for folders


class Folder(NamedTuple):
    account: str  # the path given to --maildir; empty where the operator stated the label
    name: str  # as a mail client shows it, such as "INBOX" or "Lists/choir"
    path: str
    role: Role
    curated: bool = False  # an index or a corpus: every file is a message, whatever it looks like


OnFolder = Callable[[Folder], object]

_SKIP_BY_ROLE = {
    Role.TRASH: skips.TRASH,
    Role.DRAFTS: skips.DRAFT,
    Role.SENT: skips.SENT,
    Role.IGNORED: skips.IGNORED_FOLDER,
    Role.UNCLEAR: skips.UNCLEAR_FOLDER,
}
_NOT_HAM = {Flag.DELETED: skips.DELETED, Flag.DRAFT: skips.DRAFT, Flag.JUNK: skips.MARKED_JUNK}


class Entry(NamedTuple):
    stored: Stored
    folder: Folder
    flags: Flag = Flag.NONE
    arrival: float | None = None
    named_time: float | None = None
    skip: str = ""  # why its folder or flags keep it out of training; else its role is its label
    part: int | None = None  # of Ling-Spam, from 1

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def account(self) -> str:
        return self.folder.account

    @property
    def role(self) -> Role:
        return self.folder.role

    @property
    def key(self) -> str:
        """Survives a change of flags, but not a move. In a Maildir it costs no reading."""
        return f"{self.folder.name}\n{self.stored.key()}"

    def read(self) -> bytes:
        """The message as it was before a filter wrapped it. Raises SkippedError."""
        return unwrap(self.stored.read())


def make_entry(found: Found, folder: Folder, skip: str = "") -> Entry:
    skip = skip or _skip_reason(folder.role, found.flags)
    return Entry(found.stored, folder, found.flags, found.arrival, found.named_time, skip)


def _skip_reason(role: Role, flags: Flag) -> str:
    if Flag.EXPUNGED in flags:
        return skips.DELETED
    if role is Role.HAM and flags:
        return next((reason for flag, reason in _NOT_HAM.items() if flag in flags), "")
    return _SKIP_BY_ROLE.get(role, "")
