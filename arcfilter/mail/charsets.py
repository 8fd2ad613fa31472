"""Decode text whose charset label may be right, wrong, unknown or missing.

Evidence counts in this order: a byte order mark, bytes that are valid UTF-8, the label, an HTML
meta tag, the commonest letters of a few languages, and at last windows-1252.
"""

from __future__ import annotations

import codecs

from arcfilter.mail.labels import codec_for
from arcfilter.mail.limits import MAX_BODY_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MARKS = {
    codecs.BOM_UTF8: "utf_8",
    codecs.BOM_UTF32_LE: "utf_32_le",
    codecs.BOM_UTF32_BE: "utf_32_be",
    codecs.BOM_UTF16_LE: "utf_16_le",
    codecs.BOM_UTF16_BE: "utf_16_be",
}
_ANY_MARK = tuple(_MARKS)
_WIDE = frozenset(("utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"))
_SEVEN_BIT = frozenset(("utf_7", "hz", "iso2022_jp_ext", "iso2022_jp_2", "iso2022_kr"))
_MULTI_BYTE = frozenset(("gb18030", "big5hkscs", "cp932", "cp949", "euc_jis_2004"))
_NO_EVIDENCE = frozenset(("", "ascii", "utf_8")) | _WIDE | _SEVEN_BIT
_ASCII = bytes(range(128))
_BLOCK_BYTES = 1 << 16
_META_LABELS = 10


def to_utf8(data: bytes, label: str, defects: list[str], html: bool = False) -> bytes:
    """The same text in UTF-8, which may still hold a damaged sequence."""
    declared = codec_for(label)
    if label and not declared:
        defects.append("unknown-charset")
    codec = _choose_codec(data, declared, html)
    if codec == "ascii":
        return data
    if declared and codec != declared and codec not in _WIDE:
        defects.append("wrong-charset")
    return data if codec == "utf_8" else _transcode(data, codec)


def decode_text(data: bytes, label: str) -> str:
    return to_utf8(data, label, []).decode("utf-8", "replace")


def extends_ascii(label: str) -> bool:
    """Whether plain ASCII means itself under this label."""
    codec = codec_for(label)
    return codec not in _WIDE and codec not in _SEVEN_BIT


def _choose_codec(data: bytes, declared: str, html: bool) -> str:
    if data.startswith(_ANY_MARK):
        return next(codec for mark, codec in _MARKS.items() if data.startswith(mark))
    if declared in _WIDE and (wide := _wide_codec(data[:_BLOCK_BYTES], declared)):
        return wide
    if data.isascii():
        if declared in _SEVEN_BIT:
            return declared
        return "iso2022_jp_ext" if b"\x1b" in data and _is_iso_2022_jp(data) else "ascii"
    sample = _first_block_not_utf8(data)
    if not sample:
        return declared if declared in _MULTI_BYTE and _is_accident(data, declared) else "utf_8"
    if declared in _SEVEN_BIT and _has_shifts(data, declared):
        return declared
    if declared in _NO_EVIDENCE or declared == "cp1252":
        return _weigh_evidence(data, sample, declared, html)
    return declared


def _weigh_evidence(data: bytes, sample: bytes, declared: str, html: bool) -> str:
    """For 8-bit text that is not UTF-8, under no label or one that programs write by default."""
    text = sample.decode("utf-8", "ignore")
    in_sequences = len(text.encode().translate(None, _ASCII))
    high = sample.translate(None, _ASCII)
    # Two-byte charsets form UTF-8 sequences by chance with up to half of their bytes.
    if 3 * in_sequences >= 2 * len(high) > 0:
        return "damaged_utf_8"
    if html and (meta := codec_for(_meta_charset(data))) not in _NO_EVIDENCE and meta != "cp1252":
        return meta
    if len(set(high)) > 4:
        from arcfilter.mail.guess import guess_codec

        if guess := guess_codec(sample):
            return guess
    return "damaged_utf_8" if declared == "utf_8" and in_sequences else "cp1252"


def _wide_codec(sample: bytes, declared: str) -> str:
    """Spaces and line ends put NULs into any real UTF-16, and these show its byte order."""
    if b"\0" not in sample:
        narrow = not _first_block_not_utf8(sample) and (b" " in sample or b"\n" in sample)
        return "" if narrow else declared
    if declared.startswith("utf_32"):
        return "utf_32_le" if sample[0] else "utf_32_be"
    # Common Chinese characters, such as U+4E00, have a NUL on the other side.
    text = sample.decode("utf_16_le", "ignore")
    if lead := sum(map(text.count, " \n")) - sum(map(text.count, "\u2000\u0a00")):
        return "utf_16_le" if lead > 0 else "utf_16_be"
    if 3 * sample.count(0) < len(sample):
        return declared
    return "utf_16_be" if sample[::2].count(0) > sample[1::2].count(0) else "utf_16_le"


def _is_iso_2022_jp(data: bytes) -> bool:
    start = max(data.find(b"\x1b$B"), data.find(b"\x1b$@"))
    end = data.find(b"\x1b(", start, start + _BLOCK_BYTES)
    return 0 <= start < end and "\ufffd" not in data[start:end].decode("iso2022_jp", "replace")


def _has_shifts(data: bytes, codec: str) -> bool:
    """Whether text with stray 8-bit bytes, from a footer perhaps, is in its 7-bit charset."""
    return {"utf_7": b"+A", "hz": b"~{"}.get(codec, b"\x1b$") in data


def _first_block_not_utf8(data: bytes) -> bytes:
    at = 0
    while at < len(data):
        block = data[at : at + _BLOCK_BYTES]
        try:
            at += codecs.utf_8_decode(block, "strict", len(block) < _BLOCK_BYTES)[1]
        except UnicodeDecodeError:
            return block
    return b""


def _is_accident(data: bytes, declared: str) -> bool:
    """A few Chinese or Korean characters can also be read as two-byte UTF-8 sequences."""
    if len(data) > 200 or max(data) >= 0xE0 or len(data.translate(None, _ASCII + b"\xc2\xc3")) > 8:
        return False
    return max(data.decode()) > "\xff" and "\ufffd" not in data.decode(declared, "replace")


def _meta_charset(data: bytes) -> str:
    lower = data.lower()
    at, tries = 0, _META_LABELS
    while tries and (start := lower.find(b"<meta", at)) >= 0:
        at = lower.find(b">", start) + 1 or len(lower)
        if (word := lower.find(b"charset", start, at)) >= 0:
            label = lower[word + 7 : min(at, word + 60)].lstrip(b" \t\n=\"'")
            for stop in b" \t\n\"';/>":
                label = label.partition(bytes((stop,)))[0]
            if codec_for(name := label.decode("latin-1")):
                return name
            tries -= 1
    return ""


def _transcode(data: bytes, codec: str) -> bytes:
    """A block at a time: as one string, a large part could take four times its size."""
    decode = _block_decoder(codec)
    text = bytearray()
    at = 0
    while at < len(data) and len(text) < MAX_BODY_BYTES:
        block = data[at : at + _BLOCK_BYTES]
        at += _BLOCK_BYTES
        # UTF-7 can spell half a surrogate pair, which is ignored here.
        text += decode(block, at >= len(data)).encode("utf-8", "ignore")
    return bytes(text)


def _block_decoder(codec: str) -> Callable[[bytes, bool], str]:
    if codec == "damaged_utf_8":
        return _damaged_utf8_decoder()
    if codec not in _NO_EVIDENCE and codec not in _MULTI_BYTE:
        table = _byte_table(codec)
        return lambda block, _: codecs.charmap_decode(block, "strict", table)[0]
    decoder = codecs.getincrementaldecoder(codec)("replace")

    def decode(block: bytes, final: bool) -> str:
        try:
            # UTF-7 holds back a whole run of base64, and would read it again with each block.
            return decoder.decode(block, final or len(decoder.getstate()[0]) > _BLOCK_BYTES)
        except (UnicodeError, RuntimeError):
            # The ISO 2022 codecs raise on some broken escapes, whatever the error policy.
            decoder.reset()
            return block.decode("latin-1")

    return decode


def _byte_table(codec: str) -> str:
    """As in browsers, a byte with no meaning is a control character. Normalising removes it."""
    return bytes(range(256)).decode(codec, "replace").replace("\ufffd", "\x81")


def _damaged_utf8_decoder() -> Callable[[bytes, bool], str]:
    """Stray bytes among UTF-8 mostly come from a windows-1252 footer or template."""
    decoder = codecs.getincrementaldecoder("utf_8")("surrogateescape")
    strays = {0xDC00 + byte: letter for byte, letter in enumerate(_byte_table("cp1252"))}
    return lambda block, final: decoder.decode(block, final).translate(strays)
