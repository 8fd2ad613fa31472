"""Feature names and their hashes."""

from __future__ import annotations

import zlib
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def hash_name(name: str) -> int:
    return zlib.crc32(name.encode("utf-8", "replace"))


def hash_names(names: Iterable[str]) -> bytes:
    """The distinct hashes, in order of first appearance, packed."""
    return array("I", dict.fromkeys(map(hash_name, names))).tobytes()
