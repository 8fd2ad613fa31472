"""The tokenizer in Python: the reference for kernel/tokens.c, and the one that keeps the names.

Characters are told apart by fixed ranges, not by the Unicode database, so that the features do not
change with the version of Python.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise

from arcfilter.features import tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.features.tokens import Piece

MAX_WORD_CHARS = 30
MAX_MARK_CHARS = 3
MAX_SHAPE_CHARS = 24
MAX_HOST_CHARS = 100
FRAGMENT_CHARS = 5

_SPACE = r"\x00-\x20\x7f"
# Punctuation and symbols, emoji included.
_MARK = (
    r"!-/:-@\[-`{-~\x80-\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff\u2e00-\u2e7f"
    r"\u3000-\u3004\u3008-\u303f\ufe10-\ufe6f\ufff0-\uffff\U0001f000-\U0001faff"
)
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese set no space between words, and Korean
# glues its particles on.
_UNSPACED = (
    r"\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    r"\uf900-\ufaff\U00020000-\U0003ffff"
)
_RUNS = re.compile(f"([^{_SPACE}{_MARK}{_UNSPACED}]+)|([{_MARK}]+)|([{_UNSPACED}]+)")
_FIELDS = re.compile(f"[^{_SPACE}]+")
_SHAPE_RUNS = re.compile(r"([a-z]+)|([A-Z]+)|([0-9]+)|([^\x00-\x7f]+)|(.)\5*")
_HOSTS = re.compile(r"(?:://|(?=www\.))([a-z0-9.:@%_-]+)")


def name_pieces(pieces: list[Piece]) -> tuple[list[str], list[str]]:
    """The names of the single features and of the pairs, in order, with repeats."""
    singles, pairs = [], []
    for kind, prefix, text, most in pieces:
        found = _CUTTERS[kind](text)[:most]
        singles += [prefix + token for token in found] if prefix else found
        if kind == tokens.PROSE:
            pairs += [f"{prefix}{first} {second}" for first, second in pairwise(found)]
    return singles, pairs


def _tokens(text: str, marks: bool = True) -> list[str]:
    found = []
    for word, mark, unspaced in _RUNS.findall(text):
        if word:
            found.append(word[:MAX_WORD_CHARS])
        elif unspaced:
            # Each two neighbours stand in for the words, which would take a dictionary to find.
            found += [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
        elif marks:
            found.append(mark[:MAX_MARK_CHARS])
    return found


def _shape(field: str) -> str:
    runs = _SHAPE_RUNS.finditer(field)
    return "".join(run[5] or " aA9u"[run.lastindex or 0] for run in runs)[:MAX_SHAPE_CHARS]


def _links(text: str) -> list[str]:
    found: list[str] = []
    for match in _HOSTS.findall(text):
        host = match[:MAX_HOST_CHARS].rstrip(".")
        labels = host.rpartition("@")[2].partition(":")[0].split(".")  # without user and port
        found += host, "shape:" + _shape(host), "." + ".".join(labels[-2:]), "*." + labels[-1]
    return found


def _fragments(text: str) -> list[str]:
    line = " ".join(_FIELDS.findall(text))
    return [line[at : at + FRAGMENT_CHARS] for at in range(len(line) - FRAGMENT_CHARS + 1)]


_CUTTERS: dict[int, Callable[[str], list[str]]] = {
    tokens.FIELDS: _FIELDS.findall,
    tokens.SHAPES: lambda text: [_shape(field) for field in _FIELDS.findall(text)],
    tokens.WORDS: lambda text: _tokens(text, marks=False),
    tokens.TOKENS: _tokens,
    tokens.PROSE: _tokens,
    tokens.LINKS: _links,
    tokens.FRAGMENTS: _fragments,
}
