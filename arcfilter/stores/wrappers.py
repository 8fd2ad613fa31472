"""Take a message back out of the report that SpamAssassin's `report_safe` wraps around spam.

For training only: if the filter looked inside wrappers, a sender could hide text outside one.
"""

import binascii
import re

from arcfilter.mail.headers import split_message

# A message that passed several servers can be wrapped by each.
MAX_WRAPPERS = 4
# The report comes first and the original second; a few more allow for what lists add.
_MAX_PARTS = 8

_MARK = b"x-spam-type="
_ORIGINAL = re.compile(rb'(?:message/rfc822|text/plain)\s*;.*x-spam-type="?original', re.IGNORECASE)
_BOUNDARY = re.compile(rb'multipart/mixed\s*;.*?boundary="?([^";]{1,200})', re.IGNORECASE)
_MARK_OF_OLD_SUBJECT = b"\nX-Spam-Prev-Subject:"
_SUBJECT = re.compile(rb"^subject:.*(?:\n[ \t].*)*", re.IGNORECASE | re.MULTILINE)


def unwrap(raw: bytes) -> bytes:
    """The original message, with its original subject. Other mail comes back as it is."""
    for _ in range(MAX_WRAPPERS):
        inner = _wrapped_original(raw) if _MARK in raw else None
        if inner is None:
            break
        raw = inner
    return _restore_subject(raw) if _MARK_OF_OLD_SUBJECT in raw else raw


def _wrapped_original(raw: bytes) -> bytes | None:
    headers, body_start = split_message(raw)
    declared = _BOUNDARY.match(headers.get("content-type", b""))
    if declared is None:
        return None
    delimiter = re.compile(
        rb"\n--%s(?:--)?[ \t]{0,80}(?:\r?\n|\Z)" % re.escape(declared[1].strip())
    )
    for part in delimiter.split(b"\n" + raw[body_start:], _MAX_PARTS)[1:]:
        headers, body_start = split_message(part)
        if _ORIGINAL.match(headers.get("content-type", b"")):
            encoding = headers.get("content-transfer-encoding", b"").lower()
            return _decoded(part[body_start:].removesuffix(b"\r"), encoding)
    return None


def _decoded(body: bytes, encoding: bytes) -> bytes | None:
    """SpamAssassin writes 8bit, but a later server may convert the text/plain kind."""
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(body)
    try:
        return binascii.a2b_base64(body) if encoding == b"base64" else body
    except binascii.Error:
        return None


def _restore_subject(raw: bytes) -> bytes:
    """Undo `rewrite_header Subject`, whose tag each site words for itself."""
    headers, body_start = split_message(raw)
    previous = headers.get("x-spam-prev-subject")
    line = _SUBJECT.search(raw, 0, body_start)
    if previous is None or line is None:
        return raw
    if previous == b"(nonexistent)":
        return raw[: line.start()] + raw[line.end() + 1 :]
    # SpamAssassin only ever puts a tag in front, so any other value is the sender's invention.
    if not b"".join(line[0].split()).endswith(b"".join(previous.split())):
        return raw
    line_end = b"\r" if line[0].endswith(b"\r") else b""
    return b"".join((raw[: line.start()], b"Subject: ", previous, line_end, raw[line.end() :]))
