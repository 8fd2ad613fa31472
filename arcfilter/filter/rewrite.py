"""Put a verdict on a raw message: ours goes on top, forged ones go, and no other byte changes.

Accepts any bytes. An mbox From line stays first, and our lines end as the message's do.
"""

from __future__ import annotations

from arcfilter.filter.fields import HeaderBlock
from arcfilter.filter.headers import VERDICT_PREFIXES, is_forged, tagged_subject, verdict_headers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from arcfilter.config.schema import Config
    from arcfilter.filter.verdict import Verdict

    Edit = tuple[int, int, bytes]  # the bytes from a start to an end, and what replaces them

_SUBJECT_BYTES = 998  # as much of the subject as is needed to see whether it has the tag


def tag_message(raw: bytes, verdict: Verdict | None, config: Config | None) -> bytes:
    """Without a verdict, only removes forged headers."""
    return b"".join(tag_in_pieces(raw, verdict, config))


def tag_in_pieces(
    raw: bytes, verdict: Verdict | None, config: Config | None
) -> tuple[bytearray, memoryview]:
    """The edited start and the untouched rest, for a caller that need not copy a large body."""
    view, edited, position = memoryview(raw), bytearray(), 0
    for start, end, replacement in _edits(HeaderBlock(raw), verdict, config):
        edited += view[position:start]
        edited += replacement
        position = end
    return edited, view[position:]


def _edits(block: HeaderBlock, verdict: Verdict | None, config: Config | None) -> Iterator[Edit]:
    prefixes: tuple[bytes, ...] = VERDICT_PREFIXES
    if verdict is not None and config is not None:
        yield _insertion(block, verdict_headers(verdict, config))
        if verdict.spam and config.headers.subject_tag:
            prefixes += (b"subject",)
    subject_seen = False
    for name, start, value, end in block.fields(prefixes):
        if is_forged(name, config):
            yield start, end, b""
        elif name == "subject" and not subject_seen and verdict and config:
            subject_seen = True
            yield from _subject_edit(block.raw, value, end, verdict, config)


def _insertion(block: HeaderBlock, headers: list[tuple[str, str]]) -> Edit:
    raw = block.raw
    # The From line is the delivery agent's, and need not end as the message's own lines do.
    first_line_end = raw.find(b"\n", block.start) + 1 or block.start
    newline = "\r\n" if raw.endswith(b"\r\n", 0, first_line_end) else "\n"
    lines = "".join(f"{name}: {value}{newline}" for name, value in headers)
    # Indented first lines would continue our last header, and the next filter would remove both.
    place = block.skip_indented(block.start)
    if place > block.start and not raw.endswith(block.newline, 0, place):
        # There is nothing else, and no line end to go after: let them be the body.
        return block.start, block.start, (lines + newline).encode()
    return place, place, lines.encode()


def _subject_edit(
    raw: bytes, start: int, end: int, verdict: Verdict, config: Config
) -> Iterator[Edit]:
    """Inserts the tag before the first word, and leaves the spacing and folding as they are."""
    value = raw[start : min(end, start + _SUBJECT_BYTES)]
    words = value.lstrip()
    tagged = tagged_subject(words, verdict, config)
    if tagged is None:
        return
    if words:
        place = start + len(value) - len(words)
        yield place, place, tagged[: -len(words)]
    else:
        yield start, start, b" " + tagged
