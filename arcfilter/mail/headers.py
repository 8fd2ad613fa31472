"""Split a message into its headers and its body, undoing what transport and storage did to it."""

from arcfilter.mail.limits import MAX_BODY_BYTES, MAX_HEADER_BYTES, MAX_HEADERS, MAX_MESSAGE_BYTES
from arcfilter.mail.scanners import scan_headers

# No number of other headers can push these out. Features may be taken from these alone.
ALWAYS_KEPT = frozenset(
    """
    subject from sender reply-to to cc date message-id in-reply-to references organization
    mime-version content-type content-transfer-encoding content-disposition content-language
    x-mailer user-agent x-mimeole x-priority x-msmail-priority importance thread-index
    list-id list-unsubscribe list-post errors-to auto-submitted received
    """.split()  # noqa: SIM905
)
_BLOCK_BYTES = 1 << 20
_RESUMED_BYTES = 8192


def split_message(raw: bytes) -> tuple[dict[str, bytes], int]:
    """Lower-case name -> first value (unfolded, stripped, undecoded), and the body's offset."""
    end = min(len(raw), MAX_MESSAGE_BYTES)
    return scan_headers(raw, 0, end, False, ALWAYS_KEPT, MAX_HEADERS, MAX_HEADER_BYTES)


def split_part(body: bytes, start: int) -> tuple[dict[str, bytes], int]:
    return scan_headers(body, start, len(body), True, ALWAYS_KEPT, MAX_HEADERS, MAX_HEADER_BYTES)


def resume_headers(body: bytes) -> tuple[dict[str, bytes], int]:
    """MIME headers that a stray line has cut off from the others, and where their body starts.

    Postfix ends the header block at such a line, but a mail client reads on to the blank line.
    """
    end = body.find(b"\n\n", 0, _RESUMED_BYTES)
    if end < 0 or b"\ncontent-t" not in body[:end].lower() or body.startswith(b"--"):
        return {}, 0
    found: dict[str, bytes] = {}
    at = 0
    while at < end:
        headers, at = scan_headers(
            body, at, end + 1, False, ALWAYS_KEPT, MAX_HEADERS, MAX_HEADER_BYTES
        )
        found = headers | found
        at = body.find(b"\n", at) + 1
    return found, end + 2


def unix_body(raw: bytes, start: int) -> bytes:
    """The body with LF line ends, and without mbox quoting or final line ends."""
    end = min(len(raw), MAX_MESSAGE_BYTES)
    if end - start <= _BLOCK_BYTES:
        return _unix_lines(raw[start:end]).rstrip(b"\n")
    # A block at a time, so that a huge message is not copied once for each replacement.
    blocks = []
    room = MAX_BODY_BYTES
    while start < end and room:
        stop = raw.find(b"\n", start + _BLOCK_BYTES, end) + 1 or end
        blocks.append(_unix_lines(raw[start : min(stop, start + 2 * room + _BLOCK_BYTES)])[:room])
        room -= len(blocks[-1])
        start = stop
    body = b"".join(blocks)
    blocks.clear()
    return body.rstrip(b"\n")


def _unix_lines(lines: bytes) -> bytes:
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n")
        if b"\r" in lines:
            # CR CR LF is a CRLF that was converted a second time.
            lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b">From" in lines:
        return _unquote_from(lines)
    return lines


def _unquote_from(lines: bytes) -> bytes:
    """Every level of quoting goes, since the mbox dialects disagree on how many they added."""
    lines = (b"\n" + lines).replace(b"\n>>From ", b"\nFrom ").replace(b"\n>From ", b"\nFrom ")
    if b">>>From " in lines:
        import re

        lines = re.sub(rb"\n>++From ", b"\nFrom ", lines)
    return lines[1:]
