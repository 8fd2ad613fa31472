"""Tell systemd how the daemon is doing, as sd_notify(3) lays down. Without systemd, do nothing."""

import os
import socket

from arcfilter.frontends.log import log


def notify(*assignments: str) -> None:
    name = os.environ.get("NOTIFY_SOCKET")
    if not name:
        return
    address = "\0" + name[1:] if name.startswith("@") else name
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto("\n".join(assignments).encode(), address)
    except OSError as error:
        log(f"warning: cannot notify systemd at {name}: {error}; check NOTIFY_SOCKET")
