"""Read the name of a socket, in libmilter's spelling or in Postfix's. Opens nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from arcfilter.config.serving import Serve
from arcfilter.errors import UsageError

ROLES = ("milter", "spamd", "metrics")  # each is an option and a key of [serve]
_MAX_PATH_BYTES = 107  # sun_path, less its final NUL
_FORMS = "write unix:PATH or inet:PORT@HOST, such as inet:8894@127.0.0.1"


@dataclass(frozen=True)
class Address:
    """A unix socket if it has a `path`, else a TCP one."""

    path: str = ""
    host: str = ""
    port: int = 0

    def __str__(self) -> str:
        """As libmilter and Sendmail spell it."""
        if self.path:
            return f"unix:{self.path}"
        return f"{'inet6' if ':' in self.host else 'inet'}:{self.port}@{self.host}"

    def for_postfix(self) -> str:
        if self.path:
            return str(self)
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"inet:{host}:{self.port}"


def chosen_sockets(options: Mapping[str, str | None], settings: Serve) -> dict[str, Address]:
    """By role: the command line's socket, else the config's. Raises UsageError."""
    names = {role: options[role] or getattr(settings, role) for role in ROLES}
    return {role: parse_socket(name) for role, name in names.items() if name}


def parse_socket(text: str) -> Address:
    """Takes unix:PATH, inet:PORT@HOST and inet:HOST:PORT. Raises UsageError."""
    scheme, _, rest = text.strip().partition(":")
    scheme = scheme.lower()
    if scheme in ("unix", "local") and rest and rest.isprintable():
        return _unix_address(rest)
    if scheme not in ("inet", "inet6"):
        raise UsageError(f"{text!r} does not name a socket; {_FORMS}")
    if "@" in rest:
        port, _, host = rest.partition("@")
    else:
        host, _, port = rest.rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536):
        raise UsageError(f"the socket {text!r} needs a port from 1 to 65535; {_FORMS}")
    # Without a host libmilter would listen to the whole world, and neither protocol has a login.
    loopback = "::1" if scheme == "inet6" else "127.0.0.1"
    return Address(host=host.strip("[]") or loopback, port=int(port))


def _unix_address(path: str) -> Address:
    if len(os.fsencode(path)) > _MAX_PATH_BYTES:
        raise UsageError(
            f"the socket path {path} is over {_MAX_PATH_BYTES} bytes, the system's limit; "
            "choose a shorter one"
        )
    return Address(path=path)
