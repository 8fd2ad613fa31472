"""Answer SpamAssassin's clients: one request on each connection.

A message always goes back whole, whatever the action. A request that cannot be read gets a line
with an error code, at which spamc passes its own copy of the message on.
"""

import contextlib
import socket
import time

from arcfilter.config.schema import Config
from arcfilter.errors import StateError
from arcfilter.frontends.log import field, log
from arcfilter.frontends.service import Service
from arcfilter.frontends.spamd_reply import PONG, error_reply, tell_reply, verdict_reply
from arcfilter.frontends.spamd_request import (
    EX_IOERR,
    EX_PROTOCOL,
    EX_TEMPFAIL,
    EX_TIMEOUT,
    EX_UNAVAILABLE,
    Request,
    RequestError,
    read_request,
)
from arcfilter.mail.headers import split_message
from arcfilter.state.corrections import Label, record_correction

_NAME = "spamd"  # stands where the milter logs the queue id
_CHUNK_BYTES = 1 << 16
_LINGER_SECONDS = 2
_SEARCHED_FOR_ID_BYTES = 1 << 16


class Spamd:
    def __init__(self, service: Service) -> None:
        self._service = service

    def limit(self) -> int:
        return self._service.config.serve.spamd_connections

    def refuse(self, connection: socket.socket) -> None:
        error = RequestError(EX_TEMPFAIL, "Too many connections; see serve.spamd_connections")
        self._service.fail(_NAME, "spamd", str(error))
        with contextlib.suppress(OSError):
            connection.send(error_reply(error), socket.MSG_DONTWAIT)

    def answer(self, connection: socket.socket) -> None:
        try:
            self._converse(connection, self._service.config)
        except OSError as error:
            self._service.fail(_NAME, "spamd", f"lost the client: {error}")
        except Exception as error:
            self._service.fail(_NAME, "spamd", error)
        finally:
            self._service.in_flight.end(connection)

    def _converse(self, connection: socket.socket, config: Config) -> None:
        seconds = config.serve.spamd_seconds
        deadline = time.monotonic() + seconds

        def receive() -> bytes:
            data = _receive(connection, deadline)
            self._service.in_flight.begin(connection)  # a silent client does not delay a stop
            return data

        try:
            request = read_request(receive, config.serve.max_message_mb << 20)
            reply = self._reply(request, config) if request else b""
        except RequestError as error:
            self._service.fail(_NAME, "spamd", str(error))
            _end_early(connection, error_reply(error))
            return
        if reply:
            connection.settimeout(seconds)
            connection.sendall(reply)

    def _reply(self, request: Request, config: Config) -> bytes:
        if request.verb in ("PING", "SKIP"):
            return PONG if request.verb == "PING" else b""
        if request.verb == "TELL":
            return self._tell(request, config)
        started = time.monotonic()
        scan = self._service.scan(_NAME, request.message, config)
        reply = verdict_reply(request, scan.verdict, config)
        self._service.record(_NAME, scan, _details(request), started)
        return reply

    def _tell(self, request: Request, config: Config) -> bytes:
        if not config.serve.spamd_tell:
            raise RequestError(EX_UNAVAILABLE, "TELL is off; set serve.spamd_tell = true")
        label, user = _label(request), request.headers.get("user", "")
        try:
            record_correction(self._service.state_dir(), request.message, label, user, "spamd")
        except StateError as error:
            self._service.fail(_NAME, "correction", error)
            raise RequestError(EX_IOERR, "The correction was not recorded") from None
        self._service.metrics.correction(label)
        log(f"{_NAME}: learned={label} user={field(user)} {_details(request)}")
        return tell_reply(label)


def _receive(connection: socket.socket, deadline: float) -> bytes:
    """One deadline for the whole request, which a byte now and then does not put off."""
    left = deadline - time.monotonic()
    if left > 0:
        connection.settimeout(left)
        with contextlib.suppress(TimeoutError):
            return connection.recv(_CHUNK_BYTES)
    raise RequestError(EX_TIMEOUT, "The request took too long; see serve.spamd_seconds")


def _end_early(connection: socket.socket, reply: bytes) -> None:
    """Closing on unread bytes would reset the connection, and the client would miss the reply."""
    deadline = time.monotonic() + _LINGER_SECONDS
    with contextlib.suppress(OSError, RequestError):
        connection.sendall(reply)
        connection.shutdown(socket.SHUT_WR)
        while _receive(connection, deadline):
            pass


def _label(request: Request) -> Label:
    add, remove = ("local" in request.headers.get(name, "").lower() for name in ("set", "remove"))
    kind = request.headers.get("message-class", "").lower()
    if remove and not add:
        return "forget"
    if add and not remove and kind in ("spam", "ham"):
        return "spam" if kind == "spam" else "ham"
    raise RequestError(
        EX_PROTOCOL, "TELL needs Remove: local, or Set: local with Message-class: spam or ham"
    )


def _details(request: Request) -> str:
    """With no queue id, the Message-ID is what ties our line to the MTA's."""
    headers, _ = split_message(request.message[:_SEARCHED_FOR_ID_BYTES])
    message_id = headers.get("message-id", b"").decode(errors="replace").strip("<>")
    return f"msgid=<{field(message_id)}> size={len(request.message)}"
