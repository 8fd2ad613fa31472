"""Collect messages' features, one message at a time, into a Dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from arcfilter.features.sets import channel_count
from arcfilter.training.dataset import BLOCK_ENTRIES, Dataset, Indices, Rows

if TYPE_CHECKING:
    from arcfilter.features.sets import Features

_MOST_BUCKET_BITS = 24


class DatasetBuilder:
    def __init__(self, feature_set: tuple[str, int]) -> None:
        self._feature_set = feature_set
        self._hashes = [bytearray() for _ in range(channel_count(feature_set))]
        self._offsets = [[0] for _ in self._hashes]
        self._spam: list[bool] = []
        self._weight: list[float] = []

    def add(self, features: Features, spam: bool, weight: float = 1.0) -> None:
        for hashes, offsets, new in zip(self._hashes, self._offsets, features, strict=True):
            hashes += new
            offsets.append(len(hashes) // 4)
        self._spam.append(spam)
        self._weight.append(weight)

    def build(self, order: Indices | None = None) -> Dataset:
        """Call once. `order` picks and orders the rows, by the order in which they were added."""
        channels = []
        for offsets in self._offsets:
            # Popped, so that only one channel at a time is held twice.
            rows = _number_columns(np.frombuffer(self._hashes.pop(0), np.uint32), offsets)
            rows = rows if order is None else rows.take(order)
            channels.append(rows)
        picked = slice(None) if order is None else order
        spam, weight = np.array(self._spam, bool)[picked], np.array(self._weight)[picked]
        return Dataset(self._feature_set, tuple(channels), spam, weight)


def _number_columns(hashes: NDArray[np.uint32], offsets: list[int]) -> Rows:
    """Overwrite each hash with its place among the distinct ones.

    Hashes are spread evenly, so their top bits lead almost straight to the place, which is several
    times as fast as np.unique's inverse and needs none of its copies.
    """
    keys = _distinct(hashes)
    bits = min(max(len(keys).bit_length() + 1, 2), _MOST_BUCKET_BITS)
    shift = np.uint32(32 - bits)
    sizes = np.bincount(keys >> shift, minlength=1 << bits).astype(np.int32)
    firsts = np.cumsum(sizes, dtype=np.int32) - sizes
    columns = hashes.view(np.int32)
    for start in range(0, len(hashes), BLOCK_ENTRIES):
        block = hashes[start : start + BLOCK_ENTRIES]
        places = firsts.take(block >> shift)
        behind = np.flatnonzero(keys.take(places) != block)
        for _ in range(4):
            places[behind] += 1
            behind = behind[keys.take(places[behind]) != block[behind]]
        places[behind] = np.searchsorted(keys, block[behind])
        columns[start : start + BLOCK_ENTRIES] = places
    return Rows(keys, np.array(offsets, np.int64), columns)


def _distinct(hashes: NDArray[np.uint32]) -> NDArray[np.uint32]:
    ordered = np.sort(hashes)
    is_first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return ordered[is_first]
