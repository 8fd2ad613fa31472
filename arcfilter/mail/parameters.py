"""Read a MIME header such as `text/plain; charset=utf-8`, with RFC 2231 and the usual mistakes."""

from binascii import a2b_qp

from arcfilter.mail.charsets import to_utf8
from arcfilter.mail.limits import MAX_PARAMETERS

_SEPARATORS = bytes.maketrans(b';,"\t', b"    ")
# Only these are left unquoted with spaces in them. After any other, a space is a lost semicolon.
_FILE_NAMES = (b"name", b"filename")
_NOT_TOKEN = bytes(range(33)) + bytes(range(127, 256))
_MAX_TOKEN_BYTES = 100


def parse_header(value: bytes) -> tuple[str, dict[bytes, bytes]]:
    """The leading token in lower case, and the parameters by lower-case name.

    An RFC 2231 value comes joined and in UTF-8. Of a repeated parameter the first counts.
    """
    if b"(" in value:
        value = _without_comments(value)
    head = value.partition(b";")[0].replace(b" /", b"/").replace(b"/ ", b"/")
    words = head.translate(_SEPARATORS).split(None, 1)
    return token(words[0] if words else b""), _parameters(value) if b"=" in value else {}


def token(value: bytes) -> str:
    """A name such as a type or a charset, as short lower-case ASCII."""
    return value[:_MAX_TOKEN_BYTES].translate(None, _NOT_TOKEN).strip(b"'").lower().decode()


def _without_comments(value: bytes) -> bytes:
    kept = bytearray()
    depth, opened = 0, 0
    quoted = escaped = False
    for at, byte in enumerate(value):
        if escaped or (byte == ord("\\") and (quoted or depth)):
            escaped = not escaped
        elif byte == ord('"') and not depth:
            quoted = not quoted
        elif byte == ord("(") and not quoted:
            opened = opened if depth else at
            depth += 1
        elif byte == ord(")") and depth:
            depth -= 1
            if not depth and value.startswith((b".", b"%", b"_"), at + 1):
                kept += value[opened : at + 1]  # part of an unquoted name, as in "scan (2).pdf"
            continue
        if not depth:
            kept.append(byte)
    return bytes(kept) + value[opened:] if depth else bytes(kept)


def _parameters(value: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    at = 0
    for _ in range(MAX_PARAMETERS):
        equals = value.find(b"=", at)
        if equals < 0:
            break
        words = value[at:equals].translate(_SEPARATORS).rsplit(None, 1)
        name = words[-1].lower() if words else b""
        text, at = _read_value(value, equals + 1, name.partition(b"*")[0] in _FILE_NAMES)
        found.setdefault(name, text)
    return found | _extended(found) if b"*" in value else found


def _read_value(value: bytes, at: int, has_spaces: bool) -> tuple[bytes, int]:
    rest = value[at:].lstrip()
    at = len(value) - len(rest)
    if rest.startswith(b'"'):
        # Blanking the escapes keeps the offsets.
        end = rest.replace(b"\\\\", b"..").replace(b'\\"', b"..").find(b'"', 1)
        if end >= 0:
            return rest[1:end].replace(b'\\"', b'"').replace(b"\\\\", b"\\"), at + end + 1
    text = rest.partition(b";")[0]
    if text and not has_spaces:
        text = text.split(None, 1)[0]
    return text.strip(b'" \t'), at + len(text)


def _extended(found: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Join `name*`, `name*0` and `name*1*` sections, which may be out of order or have gaps."""
    sections: dict[bytes, list[tuple[int, bool, bytes]]] = {}
    for key, text in found.items():
        name, star, number = key.partition(b"*")
        digits = number.rstrip(b"*")[:6] or b"0"
        if star and digits.isdigit():
            sections.setdefault(name, []).append((int(digits), key.endswith(b"*"), text))
    return {name: _join(sorted(pieces)) for name, pieces in sections.items()}


def _join(sections: list[tuple[int, bool, bytes]]) -> bytes:
    label = b""
    pieces = []
    for index, (_, encoded, text) in enumerate(sections):
        # Some senders repeat the charset in every section.
        if encoded and text.count(b"'") >= 2 and (not index or text.startswith(label + b"'")):
            label, _language, text = text.split(b"'", 2)
        pieces.append(text if encoded else text.replace(b"%", b"%25"))
    # Decoded only now, since a section may end in the middle of an escape.
    data = _percent_decode(b"".join(pieces))
    return to_utf8(data, token(label), []) if label else data


def _percent_decode(text: bytes) -> bytes:
    """A percent sign that starts no escape stands for itself."""
    first, *rest = text.split(b"%")
    decoded = [first]
    for piece in rest:
        byte = a2b_qp(b"=" + piece[:2]) if len(piece) >= 2 and piece[:2].isalnum() else b""
        decoded.append(byte + piece[2:] if len(byte) == 1 else b"%" + piece)
    return b"".join(decoded)
