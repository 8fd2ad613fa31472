"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warn", "FAULT"]
    text: str
    remedy: str = ""


def ok(text: str) -> Finding:
    return Finding("ok", text)


def warn(text: str, remedy: str) -> Finding:
    """It works, but probably not as its operator wants."""
    return Finding("warn", text, remedy)


def fault(text: str, remedy: str) -> Finding:
    """Mail goes unfiltered or is put at risk, or a part of arcfilter cannot do its job."""
    return Finding("FAULT", text, remedy)
