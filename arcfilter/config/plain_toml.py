"""Read the plain part of TOML that settings files use, without importing tomllib.

That import takes as long as Python's whole start, and --stdin would pay it on every message.
This reads comments, [tables], and keys that hold a string without escapes, a decimal number, a
boolean or a list of those. It never judges a file: at anything else, right or wrong, it gives
up, and the caller asks tomllib. So its result is always tomllib's.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_BARE_KEY = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
_BLANKS = " \t"
_QUOTES = ('"', "'")
_MAX_DIGITS = 18
_MAX_LINE = 1 << 12  # taking a value copies the rest of its line, which is quadratic


class _NotPlainError(Exception):
    pass


def read_plain_toml(text: str) -> dict[str, object] | None:
    """None if the text is more than plain TOML, or is not TOML."""
    lines = text.replace("\r\n", "\n").split("\n")
    if max(map(len, lines)) > _MAX_LINE or not "".join(lines).replace("\t", " ").isprintable():
        return None
    try:
        return _document(line.strip(_BLANKS) for line in lines)
    except _NotPlainError:
        return None


def _document(lines: Iterator[str]) -> dict[str, object]:
    root: dict[str, object] = {}
    table = root
    for line in lines:
        if _is_blank(line):
            continue
        if line.startswith("["):
            table, rest = _new_table(_after("[", line), root)
        else:
            name, rest = _key(line)
            _require(name not in table)
            rest = _after("=", rest)
            table[name], rest = _list(rest, lines) if rest.startswith("[") else _scalar(rest)
        _require(_is_blank(rest))
    return root


def _new_table(text: str, parent: dict[str, object]) -> tuple[dict[str, object], str]:
    name, rest = _key(text)
    while rest.startswith("."):
        child = parent.setdefault(name, {})
        if not isinstance(child, dict):
            raise _NotPlainError
        parent = child
        name, rest = _key(_after(".", rest))
    _require(name not in parent)
    table: dict[str, object] = {}
    parent[name] = table
    return table, _after("]", rest)


def _list(text: str, lines: Iterator[str]) -> tuple[list[object], str]:
    items: list[object] = []
    rest = _next_content(_after("[", text), lines)
    while not rest.startswith("]"):
        item, rest = _scalar(rest)
        items.append(item)
        rest = _next_content(rest, lines)
        if not rest.startswith("]"):
            rest = _next_content(_after(",", rest), lines)
    return items, _after("]", rest)


def _scalar(text: str) -> tuple[object, str]:
    if text.startswith(_QUOTES):
        return _string(text)
    rest = text.lstrip(_BARE_KEY + ".")
    word, rest = text[: len(text) - len(rest)], rest.lstrip(_BLANKS)
    if word in ("true", "false"):
        return word == "true", rest
    whole, point, fraction = word.removeprefix("-").partition(".")
    _require(whole.isdigit() and len(whole) <= _MAX_DIGITS and str(int(whole)) == whole)
    _require(fraction.isdigit() or not point)
    return float(word) if point else int(word), rest


def _key(text: str) -> tuple[str, str]:
    if text.startswith(_QUOTES):
        return _string(text)
    rest = text.lstrip(_BARE_KEY)
    _require(rest != text)
    return text[: len(text) - len(rest)], rest.lstrip(_BLANKS)


def _string(text: str) -> tuple[str, str]:
    """Three quotes read as an empty string and a stray quote, at which every caller gives up."""
    content, closed, rest = text[1:].partition(text[0])
    _require(bool(closed) and not (text[0] == '"' and "\\" in content))
    return content, rest.lstrip(_BLANKS)


def _after(mark: str, text: str) -> str:
    _require(text.startswith(mark))
    return text[1:].lstrip(_BLANKS)


def _next_content(rest: str, lines: Iterator[str]) -> str:
    while _is_blank(rest):
        line = next(lines, None)
        if line is None:
            raise _NotPlainError
        rest = line
    return rest


def _is_blank(text: str) -> bool:
    return not text or text[0] == "#"


def _require(holds: bool) -> None:
    if not holds:
        raise _NotPlainError
