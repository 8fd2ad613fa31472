"""The files that we ship for a mail server."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
ETC = CHECKOUT / "etc"
SYSTEMD = CHECKOUT / "systemd"
