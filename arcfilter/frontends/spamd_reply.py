"""Word the replies of the spamd protocol, in the forms that spamc, Exim and Haraka insist on."""

from arcfilter.config.schema import Config
from arcfilter.filter.headers import symbol, verdict_headers
from arcfilter.filter.rewrite import tag_message
from arcfilter.filter.verdict import Verdict
from arcfilter.frontends.spamd_request import Request, RequestError
from arcfilter.model.model import REQUIRED_POINTS

PONG = b"SPAMD/1.5 0 PONG\r\n"
_OK = "SPAMD/1.1 0 EX_OK"


def verdict_reply(request: Request, verdict: Verdict | None, config: Config) -> bytes:
    """Without a verdict, and in shadow mode, the client is told nothing that it would act on."""
    stated = None if config.actions.shadow else verdict
    spam, points = (stated.spam, stated.points) if stated else (False, 0.0)
    summary = f"Spam: {spam} ; {points:.1f} / {REQUIRED_POINTS:.1f}"
    if request.verb == "CHECK":
        return _head(summary)
    if request.verb in ("PROCESS", "HEADERS"):
        body = tag_message(request.message, verdict, config)
        if request.verb == "HEADERS":
            body = body[: len(body) - _body_length(request.message)]
    elif request.verb == "SYMBOLS":
        body = symbol(stated).encode() if stated else b""
    else:
        body = _report(verdict, config) if spam or request.verb == "REPORT" else b""
    # Exim, which speaks 1.2, defers the mail unless Spam: follows the first line at once.
    if request.verb not in ("PROCESS", "HEADERS") and request.version < (1, 3):
        return _head(summary) + body
    return _head(f"Content-length: {len(body)}", summary) + body


def tell_reply(label: str) -> bytes:
    return _head("DidRemove: local" if label == "forget" else "DidSet: local")


def error_reply(error: RequestError) -> bytes:
    return f"SPAMD/1.0 {error.code} {error}\r\n".encode()


def _head(*lines: str) -> bytes:
    return "\r\n".join((_OK, *lines, "", "")).encode()


def _body_length(message: bytes) -> int:
    """Of the part that spamc will add to our headers, found as spamc finds it."""
    ends = [at + len(gap) for gap in (b"\n\n", b"\r\n\r\n") if (at := message.find(gap)) >= 0]
    return len(message) - min(ends, default=len(message))


def _report(verdict: Verdict | None, config: Config) -> bytes:
    """Holds nothing from the message, since Exim recipes put it in headers and SMTP replies."""
    if verdict is None:
        return b"arcfilter could not score this message; its log says why.\n"
    lines = [f"arcfilter: {verdict_headers(verdict, config)[0][1]}"]
    if not config.actions.shadow:
        lines += [
            f"Content analysis details: ({verdict.points:.1f} points, "
            f"{REQUIRED_POINTS:.1f} required)",
            f"{verdict.points:.1f} {symbol(verdict)}",
        ]
    return "".join(line + "\n" for line in lines).encode()
