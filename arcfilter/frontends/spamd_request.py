"""Read one request of SpamAssassin's spamd protocol (spamd/PROTOCOL in its source).

Accepts any bytes: the result is a Request or a RequestError, and takes no more memory than the
limits allow. Knows nothing of sockets or of verdicts.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass

MAX_HEAD_BYTES = 16 << 10
EX_DATAERR, EX_UNAVAILABLE, EX_IOERR, EX_TEMPFAIL, EX_PROTOCOL, EX_TIMEOUT = 65, 69, 74, 75, 76, 79

_WITH_MESSAGE = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
_WITHOUT_MESSAGE = ("PING", "SKIP")
_FIRST_LINE = re.compile(r"([A-Z_]+) +SPAMC/([0-9]{1,3})\.([0-9]{1,3})")
_LENGTH = re.compile(r"[0-9]{1,18}")

# Gives the next bytes from the client, or none once it has sent all.
Receive = Callable[[], bytes]


class RequestError(Exception):
    """`code` is from sysexits.h. The text is ours alone, and goes to the client and the log."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass(frozen=True)
class Request:
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]  # by lower-case name
    message: bytes


def read_request(receive: Receive, max_message_bytes: int) -> Request | None:
    """None if the client leaves without a word, as a health check does."""
    stream = _Stream(receive)
    if not stream.fill(1):
        return None
    first = _FIRST_LINE.fullmatch(stream.line())
    if not first or first[1] not in _WITH_MESSAGE + _WITHOUT_MESSAGE:
        raise RequestError(EX_PROTOCOL, "Bad header line: not a spamd request")
    verb, version = first[1], (int(first[2]), int(first[3]))
    if verb in _WITHOUT_MESSAGE:
        return Request(verb, version, {}, b"")
    headers = _read_headers(stream) if version > (1, 0) else {}  # 1.0 had none
    message = _read_message(stream, headers.get("content-length"), max_message_bytes)
    if "compress" in headers:
        message = _expand(message, headers["compress"], max_message_bytes)
    return Request(verb, version, headers, message)


class _Stream:
    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._buffer = bytearray()
        self._head_bytes = 0

    def fill(self, count: int) -> bool:
        """Whether the client had `count` more bytes to give."""
        while len(self._buffer) < count:
            if not (data := self._receive()):
                return False
            self._buffer += data
        return True

    def take(self, count: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:count])
        del self._buffer[:count]
        return taken

    def line(self) -> str:
        room = MAX_HEAD_BYTES - self._head_bytes
        while (end := self._buffer.find(b"\n", 0, room)) < 0:
            if len(self._buffer) >= room:
                raise RequestError(EX_PROTOCOL, f"Bad header: over {MAX_HEAD_BYTES} bytes")
            if not self.fill(len(self._buffer) + 1):
                raise RequestError(EX_PROTOCOL, "Bad header: the request ends within it")
        self._head_bytes += end + 1
        return self.take(end + 1).strip().decode(errors="replace")


def _read_headers(stream: _Stream) -> dict[str, str]:
    headers = {}
    while line := stream.line():
        name, colon, value = line.partition(":")
        if not colon:
            raise RequestError(EX_PROTOCOL, "Bad header line: no colon")
        headers[name.strip().lower()] = value.strip()
    return headers


def _read_message(stream: _Stream, length: str | None, limit: int) -> bytes:
    if length is None:
        if stream.fill(limit + 1):
            raise _too_large(limit)
        return stream.take(limit)
    if not _LENGTH.fullmatch(length):
        raise RequestError(EX_PROTOCOL, "Bad header line: Content-length is not a number")
    if int(length) > limit:
        raise _too_large(limit)
    # Scoring less, and answering PROCESS with it, would hand back a message cut short.
    if not stream.fill(int(length)):
        raise RequestError(EX_PROTOCOL, "Bad header line: fewer bytes than Content-length")
    return stream.take(int(length))


def _expand(packed: bytes, method: str, limit: int) -> bytes:
    if method.lower() != "zlib":
        raise RequestError(EX_PROTOCOL, "Bad header line: the only compression is zlib")
    expander = zlib.decompressobj()
    try:
        message = expander.decompress(packed, limit + 1)
    except zlib.error:
        raise RequestError(EX_DATAERR, "The compressed message is damaged") from None
    if len(message) > limit:
        raise _too_large(limit)
    if not expander.eof or expander.unused_data:
        raise RequestError(EX_DATAERR, "The compressed message does not end where it should")
    return message


def _too_large(limit: int) -> RequestError:
    return RequestError(EX_DATAERR, f"The message is over {limit} bytes; see serve.max_message_mb")
