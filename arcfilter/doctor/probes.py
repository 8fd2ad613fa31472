"""Speak to a running daemon as its clients do. Raises OSError or ProbeError."""

import socket
import struct
from typing import BinaryIO

from arcfilter.frontends.sockets import Address

PATIENCE_SECONDS = 15
_MAX_REPLY_BYTES = 1 << 20
_MILTER_VERSION = 6
_ALL_ACTIONS = 0x1FF
_FINAL_REPLIES = b"acdrty"


class ProbeError(Exception):
    """Something answered, but not in the protocol."""


def ask_milter(address: Address, message: bytes) -> dict[str, str]:
    """The headers that the milter adds to `message`, by lower-case name."""
    head, _, body = message.partition(b"\r\n\r\n")
    steps = [
        (b"C", b"doctor.example.org\x004\x00\x19192.0.2.1\0"),
        (b"M", b"<doctor@example.org>\0"),
        # Mail for postmaster is only ever tagged, so this leaves nothing in the quarantine.
        (b"R", b"<postmaster>\0"),
        *((b"L", line.replace(b": ", b"\0", 1) + b"\0") for line in head.split(b"\r\n")),
        (b"N", b""),
        (b"B", body),
    ]
    with _connect(address) as connection, connection.makefile("rb") as replies:
        # We offer no shortcuts, so the milter has to take and answer every step.
        _send(connection, b"O", struct.pack(">III", _MILTER_VERSION, _ALL_ACTIONS, 0))
        _receive(replies)
        for command, data in steps:
            _send(connection, command, data)
            if _receive(replies)[0] != b"c":
                return {}
        _send(connection, b"E", b"")
        added = _added_headers(replies)
        _send(connection, b"Q", b"")
    return added


def ask_spamd(address: Address, message: bytes) -> dict[str, str]:
    """The headers of `message` as spamd returns it, by lower-case name."""
    request = b"HEADERS SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % len(message) + message
    reply = _exchange(address, request)
    if not reply.startswith("SPAMD/") or reply.split()[1:2] != ["0"]:
        raise ProbeError(f"it answered {reply[:60]!r}")
    fields = (line.partition(":") for line in reply.splitlines())
    return {name.lower(): value.strip() for name, _, value in fields}


def ask_metrics(address: Address) -> str:
    return _exchange(address, b"GET /metrics HTTP/1.0\r\n\r\n")


def _connect(address: Address) -> socket.socket:
    if not address.path:
        return socket.create_connection((address.host, address.port), PATIENCE_SECONDS)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(address.path)
    except OSError:
        connection.close()
        raise
    return connection


def _exchange(address: Address, request: bytes) -> str:
    with _connect(address) as connection, connection.makefile("rb") as reply:
        connection.sendall(request)
        return reply.read(_MAX_REPLY_BYTES).decode(errors="replace")


def _send(connection: socket.socket, command: bytes, data: bytes) -> None:
    connection.sendall(struct.pack(">I", len(data) + 1) + command + data)


def _receive(replies: BinaryIO) -> tuple[bytes, bytes]:
    size = int.from_bytes(replies.read(4))
    if not 0 < size <= _MAX_REPLY_BYTES:
        raise ProbeError("it does not speak the milter protocol")
    packet = replies.read(size)
    return packet[:1], packet[1:]


def _added_headers(replies: BinaryIO) -> dict[str, str]:
    added = {}
    while (reply := _receive(replies))[0] not in _FINAL_REPLIES:
        kind, data = reply
        if kind in b"hi":  # an insertion starts with its position
            field = data[4 if kind == b"i" else 0 :].decode(errors="replace")
            name, _, value = field.partition("\0")
            added[name.lower()] = value.strip("\0 ")
    return added
