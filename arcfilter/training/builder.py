"""Collect messages' features, one message at a time, into a Dataset."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING

import numpy as np

from arcfilter.features.sets import WORDS, channel_count
from arcfilter.training.dataset import Dataset, Indices, Rows
from arcfilter.training.numbering import number_columns

if TYPE_CHECKING:
    from arcfilter.features.sets import Features


class DatasetBuilder:
    """With `most_keys`, channels other than words keep that many of the commonest, and any ties."""

    def __init__(self, feature_set: tuple[str, int], most_keys: int | None = None) -> None:
        self._most_keys = most_keys
        self._feature_set = feature_set
        self._hashes = [array("I") for _ in range(channel_count(feature_set))]
        self._offsets = [[0] for _ in self._hashes]
        self._spam: list[bool] = []
        self._weight: list[float] = []

    def add(self, features: Features, spam: bool, weight: float = 1.0) -> None:
        for hashes, offsets, new in zip(self._hashes, self._offsets, features, strict=True):
            hashes.frombytes(new)
            offsets.append(len(hashes))
        self._spam.append(spam)
        self._weight.append(weight)

    def build(self, order: Indices | None = None) -> Dataset:
        """Call once. `order` picks and orders the rows, by the order in which they were added."""
        # The words come last, in the room that the other channels' rare features have left.
        channels = [self._pop_channel(order) for _ in range(len(self._hashes))][::-1]
        picked = slice(None) if order is None else order
        spam, weight = np.array(self._spam, bool)[picked], np.array(self._weight)[picked]
        return Dataset(self._feature_set, tuple(channels), spam, weight)

    def _pop_channel(self, order: Indices | None) -> Rows:
        """Popped, so that only one channel at a time is held twice."""
        offsets = np.array(self._offsets.pop(), np.int64)
        most = None if len(self._offsets) == WORDS else self._most_keys
        rows = number_columns(self._hashes.pop(), offsets, most)
        return rows if order is None else rows.take(order)
