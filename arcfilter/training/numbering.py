"""Turn one channel's feature hashes into column numbers, with little memory beside them."""

from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from arcfilter.training.dataset import BLOCK_ENTRIES, Rows

Hashes = NDArray[np.uint32]
Offsets = NDArray[np.int64]

_MOST_BUCKET_BITS = 24
_PROBES = 4
# Hashes are sorted a range of values at a time, since a sort needs a copy. Each range costs a pass.
_RANGE_ENTRIES = 1 << 25
_MOST_RANGES = 16


def number_columns(hashes: "array[int]", offsets: Offsets, most: int | None = None) -> Rows:
    """Takes over `hashes`. With `most`, features rarer than that many others are left out."""
    keys, offsets = _overwrite(np.frombuffer(hashes, np.uint32), offsets, most)
    del hashes[offsets[-1] :]
    return Rows(keys, offsets, np.frombuffer(hashes, np.int32))


def _overwrite(hashes: Hashes, offsets: Offsets, most: int | None) -> tuple[Hashes, Offsets]:
    keys, entries = _distinct(hashes, most)
    finder, columns = _Finder(keys), hashes.view(np.int32)
    if entries == len(hashes):
        for span in _spans(len(hashes)):
            columns[span] = finder.places(hashes[span])
        return keys, offsets
    kept_offsets, done = np.full_like(offsets, entries), 0
    for span in _spans(len(hashes)):
        places = finder.places(hashes[span])
        kept = np.flatnonzero(keys.take(places, mode="clip") == hashes[span])
        rows = slice(*np.searchsorted(offsets, (span.start, span.stop)))
        kept_offsets[rows] = done + np.searchsorted(kept, offsets[rows] - span.start)
        columns[done : done + len(kept)] = places.take(kept)
        done += len(kept)
    return keys, kept_offsets


class _Finder:
    """np.searchsorted, several times as fast: the top bits of a hash lead almost to its place."""

    def __init__(self, keys: Hashes) -> None:
        bits = min(max(len(keys).bit_length() + 1, 2), _MOST_BUCKET_BITS)
        self._shift = np.uint32(32 - bits)
        sizes = np.bincount(keys >> self._shift, minlength=1 << bits).astype(np.int32)
        self._firsts = np.cumsum(sizes, dtype=np.int32) - sizes
        self._keys = np.append(keys, np.uint32(0xFFFFFFFF))  # which no search can pass

    def places(self, hashes: Hashes) -> NDArray[np.int32]:
        places = self._firsts.take(hashes >> self._shift)
        behind = np.flatnonzero(self._keys.take(places) < hashes)
        for _ in range(_PROBES):
            places[behind] += 1
            behind = behind[self._keys.take(places[behind]) < hashes[behind]]
        places[behind] = np.searchsorted(self._keys, hashes[behind])
        return places


def _distinct(hashes: Hashes, most: int | None) -> tuple[Hashes, int]:
    """The sorted keys that are kept, and how often they occur between them."""
    ranges = min(1 << (len(hashes) // _RANGE_ENTRIES).bit_length(), _MOST_RANGES)
    pieces, entries = [], 0
    for number in range(ranges):
        ordered = _sorted_range(hashes, number, ranges)
        is_first = np.ones(len(ordered), bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
        keys, found = ordered[is_first], len(ordered)
        del ordered
        if most is not None and len(keys) > (share := -(-most // ranges)):
            counts = np.diff(np.flatnonzero(is_first), append=found)
            frequent = counts >= np.partition(counts, -share)[-share]
            keys, found = keys[frequent], int(counts[frequent].sum())
        pieces.append(keys)
        entries += found
    return np.concatenate(pieces), entries


def _sorted_range(hashes: Hashes, number: int, ranges: int) -> Hashes:
    if ranges == 1:
        return np.sort(hashes)
    width = (1 << 32) // ranges
    found = bytearray()  # grows in place, where joining arrays would need twice the room
    for span in _spans(len(hashes)):
        block = hashes[span]
        found += block.compress(block - np.uint32(number * width) < width).data
    ordered = np.frombuffer(found, np.uint32)
    ordered.sort()
    return ordered


def _spans(entries: int) -> Iterator[slice]:
    for start in range(0, entries, BLOCK_ENTRIES):
        yield slice(start, start + BLOCK_ENTRIES)
