"""Turn pieces of text into hashed features, with the kernel where it is built.

A piece is (kind, prefix, text, most): `text` is cut up as `kind` says, the first `most` tokens are
kept, and each is named by `prefix` and itself. A feature is the CRC-32 of its name in UTF-8.
tokens_twin.py spells the rules out and is the reference.
"""

from __future__ import annotations

import zlib

from arcfilter.kernel.loader import COMPILED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Piece = tuple[int, str, str, int]

FIELDS = 0  # what stands between white space
SHAPES = 1  # the same, with each run of capitals, small letters or digits as "A", "a" or "9"
WORDS = 2  # runs of letters and digits
TOKENS = 3  # words, and runs of punctuation
PROSE = 4  # tokens, and also each pair of neighbours
LINKS = 5  # of each web address: its host, the host's shape, its domain and its ending
FRAGMENTS = 6  # every run of five characters, with any white space as one space

# Distinct features of one channel. A long newsletter has a tenth of this.
MAX_FEATURES = 100_000


def hash_name(name: str) -> int:
    return zlib.crc32(name.encode())


def hash_names(names: Iterable[str]) -> bytes:
    """The distinct hashes, in order of first appearance, packed."""
    return _pack(dict.fromkeys(map(hash_name, names)))


def hash_pieces_in_python(pieces: list[Piece]) -> tuple[bytes, bytes]:
    """The distinct hashes of the single features, and those of the pairs."""
    from arcfilter.features.tokens_twin import name_pieces

    singles, pairs = name_pieces(pieces)
    return hash_names(singles), hash_names(pairs)


def within_limit(hashes: bytes) -> bytes:
    """Past the limit the smallest hashes stay: an even sample, which no padding can crowd out."""
    if len(hashes) <= 4 * MAX_FEATURES:
        return hashes
    return _pack(sorted(memoryview(hashes).cast("I"))[:MAX_FEATURES])


def _pack(hashes: Iterable[int]) -> bytes:
    from array import array

    return array("I", hashes).tobytes()


if COMPILED:
    from arcfilter.kernel import _native

    hash_pieces = _native.hash_pieces
else:
    hash_pieces = hash_pieces_in_python
