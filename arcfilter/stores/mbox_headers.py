"""What Dovecot, Thunderbird and Gmail note about a message in its mbox separator and headers."""

import re
from datetime import UTC, datetime

from arcfilter.mail.encoded_words import decode_header
from arcfilter.stores.entry import Flag
from arcfilter.stores.keywords import is_junk_keyword

_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_DATE = re.compile(
    rb" (%s) +(\d\d?) +(\d\d?):(\d\d)(?::(\d\d))? +(?:([-+]\d{4}) +|[a-z]{1,5} +)?(\d{4})"
    rb"(?: ([-+]\d{4}))?" % b"|".join(_MONTHS),
    re.IGNORECASE,
)
_LETTERS = {
    "status": {b"R": Flag.SEEN},
    "x-status": {b"A": Flag.REPLIED, b"F": Flag.FLAGGED, b"T": Flag.DRAFT, b"D": Flag.EXPUNGED},
}
_BITS = {
    "x-mozilla-status": {1: Flag.SEEN, 2: Flag.REPLIED, 4: Flag.FLAGGED, 8: Flag.EXPUNGED},
    "x-mozilla-status2": {0x200000: Flag.EXPUNGED},
}
_HEX = re.compile(rb"[0-9a-fA-F]{1,8}")
_LABEL = re.compile(r'\s*"([^"]*)"|([^,]+)')


def separator_time(line: bytes) -> float | None:
    """When the message was delivered, taken as UTC unless the line names an offset."""
    found = _DATE.search(line)
    if found is None:
        return None
    month = _MONTHS.index(found[1].lower()) + 1
    day, hour, minute, second, year = (int(found[group] or 0) for group in (2, 3, 4, 5, 7))
    try:
        clock = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None
    zone = found[6] or found[8] or b"+0000"
    offset = int(zone[1:3]) * 3600 + int(zone[3:]) * 60
    return clock + offset if zone.startswith(b"-") else clock - offset


def is_pseudo_message(headers: dict[str, bytes]) -> bool:
    """IMAP servers keep a folder's own data in a first message, which no reader sees."""
    return "x-imap" in headers


def read_flags(headers: dict[str, bytes]) -> Flag:
    flags = Flag.NONE
    for name, letters in _LETTERS.items():
        # Other programs put words in these headers, and "X-Status: Delivered" is no deletion.
        if (value := headers.get(name, b"")).isupper() and not value.strip(b"ROAFTDNU "):
            flags |= sum(flag for letter, flag in letters.items() if letter in value)
    for name, bits in _BITS.items():
        if _HEX.fullmatch(value := headers.get(name, b"")):
            for bit, flag in bits.items():
                flags |= flag if int(value, 16) & bit else Flag.NONE
    keywords = headers.get("x-keywords", b"") + b" " + headers.get("x-mozilla-keys", b"")
    if any(map(is_junk_keyword, keywords.decode("latin-1").replace(",", " ").split())):
        flags |= Flag.JUNK
    if labels := read_labels(headers):
        flags |= Flag.NONE if "Unread" in labels else Flag.SEEN
        flags |= Flag.FLAGGED if "Starred" in labels else Flag.NONE
    return flags


def read_labels(headers: dict[str, bytes]) -> tuple[str, ...] | None:
    """Gmail's labels, or None for mail that did not come from Takeout."""
    if "x-gmail-labels" not in headers:
        return None
    pairs = _LABEL.findall(decode_header(headers["x-gmail-labels"]))
    return tuple(label for quoted, bare in pairs if (label := (quoted or bare).strip()))
