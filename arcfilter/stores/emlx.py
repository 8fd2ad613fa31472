"""Apple Mail's message files: a byte count on a line, the message, then a property list."""

import re

from arcfilter.stores.directory import modified
from arcfilter.stores.entry import Flag, Found
from arcfilter.stores.skips import DAMAGED, SkippedError
from arcfilter.stores.stored import MessageFile, read_file

_COUNT = re.compile(rb"[ \t]*(\d{1,12})[ \t]*\r?\n")
# Two numbers are all that is wanted, and plistlib would refuse them over damage anywhere else.
_NUMBER = re.compile(rb"<key>(flags|date-received)</key>\s*<(?:integer|real)>(\d{1,20})")
_BITS = {0: Flag.SEEN, 1: Flag.EXPUNGED, 2: Flag.REPLIED, 4: Flag.FLAGGED, 6: Flag.DRAFT}
_BITS[24] = Flag.JUNK


class EmlxFile(MessageFile):
    __slots__ = ()

    def read(self) -> bytes:
        parts = split_emlx(read_file(self.name))
        if parts is None:
            raise SkippedError(
                DAMAGED,
                f"{self.name} does not start with a byte count, as an .emlx file must; "
                "if it is a plain message, rename it to .eml",
            )
        return parts[0]


def is_emlx(name: str) -> bool:
    return name.lower().endswith(".emlx")


def find_emlx(path: str) -> Found:
    try:
        parts = split_emlx(read_file(path))
    except SkippedError:
        parts = None  # read() will say what is wrong
    flags, arrival = read_properties(parts[1] if parts else b"")
    return Found(EmlxFile(path), flags, arrival or modified(path))


def split_emlx(data: bytes) -> tuple[bytes, bytes] | None:
    """The message and its property list."""
    count = _COUNT.match(data)
    if count is None:
        return None
    end = count.end() + int(count[1])
    return data[count.end() : end], data[end:]


def read_properties(plist: bytes) -> tuple[Flag, float | None]:
    """The flags and the time of arrival."""
    numbers = {name: int(value) for name, value in _NUMBER.findall(plist)}
    flags = sum(flag for bit, flag in _BITS.items() if numbers.get(b"flags", 0) >> bit & 1)
    return Flag(flags), float(numbers.get(b"date-received", 0)) or None
