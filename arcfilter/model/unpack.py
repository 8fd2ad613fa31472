"""Read msgpack without copying its binary values, which come back as views of the input.

The msgpack library writes our files and is this reader's oracle in the tests. It does not read
them because importing it, and its second copy of the tables, take a third of the time that
--stdin has. Extension types and keys other than strings are refused, as no model has them.
"""

import sys

MAX_ITEMS = 1024  # of one array or map
_MAX_VALUES = 100_000
_MAX_DEPTH = 16

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
# First byte -> kind, and the size of the number or length that follows it.
_SIZED = {
    0xC4: ("bin", 1), 0xC5: ("bin", 2), 0xC6: ("bin", 4),
    0xCB: ("float", 8),
    0xCC: ("uint", 1), 0xCD: ("uint", 2), 0xCE: ("uint", 4), 0xCF: ("uint", 8),
    0xD0: ("int", 1), 0xD1: ("int", 2), 0xD2: ("int", 4), 0xD3: ("int", 8),
    0xD9: ("str", 1), 0xDA: ("str", 2), 0xDB: ("str", 4),
    0xDC: ("array", 2), 0xDD: ("array", 4), 0xDE: ("map", 2), 0xDF: ("map", 4),
}  # fmt: skip


def unpack(data: bytes) -> object:
    """Raises ValueError unless `data` is exactly one value."""
    reader = _Reader(memoryview(data))
    value = reader.value(_MAX_DEPTH)
    if reader.rest:
        raise ValueError("bytes follow the value")
    return value


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.rest = data
        self._values = 0

    def value(self, depth: int) -> object:
        self._values += 1
        first = self._take(1)[0]
        if first in _CONSTANTS:
            return _CONSTANTS[first]
        kind, number = self._heading(first)
        if kind == "bin":
            return self._take(number)
        if kind == "str":
            return str(self._take(number), "utf-8")
        if kind == "float":
            return memoryview(number.to_bytes(8, sys.byteorder)).cast("d")[0]
        if kind in ("uint", "int"):
            return number
        if number > MAX_ITEMS or self._values > _MAX_VALUES or not depth:
            raise ValueError("too many values")
        if kind == "array":
            return [self.value(depth - 1) for _ in range(number)]
        return {self._key(): self.value(depth - 1) for _ in range(number)}

    def _heading(self, first: int) -> tuple[str, int]:
        if first < 0x80 or first >= 0xE0:
            return "int", first if first < 0x80 else first - 0x100
        if first < 0xA0:
            return "map" if first < 0x90 else "array", first & 0x0F
        if first < 0xC0:
            return "str", first & 0x1F
        if first not in _SIZED:
            raise ValueError("a type that no model has")
        kind, size = _SIZED[first]
        return kind, int.from_bytes(self._take(size), "big", signed=kind == "int")

    def _key(self) -> str:
        if not isinstance(key := self.value(0), str):
            raise ValueError("a key that is not a string")
        return key

    def _take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise ValueError("cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken
