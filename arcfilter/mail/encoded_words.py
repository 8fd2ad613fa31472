"""Decode a header's value: RFC 2047 words, however broken, and raw 8-bit text between them."""

from binascii import a2b_qp, b2a_base64

from arcfilter.mail.charsets import decode_text, extends_ascii
from arcfilter.mail.labels import codec_for
from arcfilter.mail.transfer import decode_base64

_MAX_LABEL_BYTES = 60
_HEX = frozenset(b"0123456789ABCDEFabcdef")


def decode_header(value: bytes, charset: str = "") -> str:
    """`charset` is a guess at raw 8-bit text that is not UTF-8, such as the body's label."""
    if value.isascii() and b"=?" not in value and b"\x1b" not in value:
        return value.decode()
    if not extends_ascii(charset):
        charset = ""
    pieces: list[str] = []
    words: list[tuple[bytes, bytes]] = []  # adjacent ones, of one charset
    label = ""
    at = 0
    while word := _next_word(value, at):
        start, end, next_label, method, payload = word
        gap = value[at:start] if value[at:start].strip() or not at else b""
        # Senders split a character between words. In UTF-7 joining words would change them.
        if gap or codec_for(next_label) != codec_for(label) or codec_for(label) == "utf_7":
            pieces += _decode_words(words, label, charset), decode_text(gap, charset)
            words = []
        words.append((method, payload))
        label, at = next_label, end
    pieces += _decode_words(words, label, charset), decode_text(value[at:], charset)
    return "".join(pieces)


def _next_word(value: bytes, at: int) -> tuple[int, int, str, bytes, bytes] | None:
    """Start, end, charset label, "b" or "q", and payload."""
    while (start := value.find(b"=?", at)) >= 0:
        mark = value.find(b"?", start + 2, start + _MAX_LABEL_BYTES)
        if mark >= 0 and value[mark + 1 : mark + 3].lower() in (b"b?", b"q?"):
            label = value[start + 2 : mark].partition(b"*")[0].decode("latin-1")
            method = value[mark + 1 : mark + 2].lower()
            stop, end = _word_end(value, mark + 3)
            return start, end, label, method, value[mark + 3 : stop]
        at = start + 1
    return None


def _word_end(value: bytes, at: int) -> tuple[int, int]:
    """Where the payload ends, and where the word does. An unclosed one runs up to the next."""
    following = value.find(b" =?", at)
    limit = len(value) if following < 0 or value.startswith(b"=", following + 3) else following
    stop = value.find(b"?=", at, limit)
    if stop < 0:
        return limit, limit
    # In "why?=20not?=" the sender left a question mark unencoded before an escape.
    while len(digits := value[stop + 2 : stop + 4]) == 2 and _HEX.issuperset(digits):
        later = value.find(b"?=", stop + 2, limit)
        if later < 0 or value.find(b"=?", stop + 2, later) >= 0:
            break
        stop = later
    return stop, stop + 2


def _decode_words(words: list[tuple[bytes, bytes]], label: str, charset: str) -> str:
    decoded = []
    held = b""
    for index, (method, payload) in enumerate(words, 1):
        if method == b"q":
            decoded.append(a2b_qp(payload.replace(b"==", b"=3D="), header=True))
            continue
        payload = held + b"".join(payload.split())
        held = b""
        if index < len(words) and words[index][0] == b"b" and _runs_on(payload, words[index][1]):
            whole = len(payload) - len(payload) % 4
            payload, held = payload[:whole], payload[whole:]
        decoded.append(decode_base64(payload))
    return decode_text(b"".join(decoded), label if codec_for(label) else charset)


def _runs_on(payload: bytes, following: bytes) -> bool:
    """Whether base64 was cut in the middle of a group, rather than merely left unpadded."""
    rest = payload[len(payload) - len(payload) % 4 :]
    if not rest or payload.endswith(b"="):
        return False
    has_spare_bits = b2a_base64(decode_base64(rest)).rstrip(b"=\n") != rest
    completed = len(following) % 4 == 1 or following.endswith(b"=")
    return has_spare_bits or (completed and (len(rest) + len(following)) % 4 == 0)
