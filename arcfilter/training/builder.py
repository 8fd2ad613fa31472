"""Collect messages' features, one message at a time, into a Dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from arcfilter.features.sets import channel_count
from arcfilter.training.dataset import Dataset, Indices, Rows

if TYPE_CHECKING:
    from arcfilter.features.sets import Features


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
        for hashes, offsets in zip(self._hashes, self._offsets, strict=True):
            keys, columns = np.unique(np.frombuffer(hashes, np.uint32), return_inverse=True)
            channels.append(Rows(keys, np.array(offsets), columns.astype(np.int32)))
        labels = np.array(self._spam, bool)
        dataset = Dataset(self._feature_set, tuple(channels), labels, np.array(self._weight))
        return dataset if order is None else dataset.take(order)
