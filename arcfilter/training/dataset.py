"""Labelled messages as sparse binary rows, one set of rows for each feature channel.

The columns cover every message given, test folds included, but are only a numbering: a learner
gives no weight to a column that none of its training rows has.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]

# Work on this many entries at a time, so that no temporary array grows with the corpus.
BLOCK_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Rows:
    """Row i has the columns `columns[offsets[i]:offsets[i + 1]]`; column c is hash `keys[c]`."""

    keys: NDArray[np.uint32]  # sorted
    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def blocks(self, entries: int = BLOCK_ENTRIES) -> Iterator[tuple[slice, "Rows"]]:
        """Runs of whole rows with about that many entries, as views."""
        marks = np.arange(entries, self.offsets[-1], entries)
        cuts = sorted({0, len(self), *np.searchsorted(self.offsets, marks).tolist()})
        for start, stop in pairwise(cuts):
            offsets = self.offsets[start : stop + 1]
            columns = self.columns[offsets[0] : offsets[-1]]
            yield slice(start, stop), Rows(self.keys, offsets - offsets[0], columns)

    def take(self, rows: Indices) -> "Rows":
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        pieces = [self.columns[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        offsets = np.concatenate([[0], np.cumsum(stops - starts)])
        return Rows(self.keys, offsets, np.concatenate([self.columns[:0], *pieces]))

    def compact(self) -> "Rows":
        """The same rows, without the columns that none of them has."""
        used, columns = np.unique(self.columns, return_inverse=True)
        return Rows(self.keys[used], self.offsets, columns.astype(np.int32))

    def weigh_columns(self, weight: Floats) -> NDArray[np.float32]:
        """For each column, the total weight of the rows that have it."""
        totals = np.zeros(len(self.keys), np.float32)
        for span, block in self.blocks():
            used = weight[span] > 0
            columns = block.columns[np.repeat(used, block.lengths)]
            each = np.repeat(weight[span][used].astype(np.float32), block.lengths[used])
            np.add.at(totals, columns, each)
        return totals

    def sum_rows(self, values: NDArray[np.integer] | Bools) -> NDArray[np.int64]:
        """For each row, the exact sum of `values` over its columns."""
        sums = np.zeros(len(self), np.int64)
        for span, block in self.blocks():
            running = np.zeros(len(block.columns) + 1, np.int64)
            np.cumsum(values.take(block.columns), out=running[1:])
            sums[span] = np.diff(running[block.offsets])
        return sums


@dataclass(frozen=True)
class Dataset:
    """Messages in arrival order, as far as their source tells it."""

    feature_set: tuple[str, int]
    channels: tuple[Rows, ...]
    spam: Bools
    weight: Floats  # how far each label is trusted, above 0 and up to 1

    def __len__(self) -> int:
        return len(self.spam)

    def take(self, rows: Indices) -> "Dataset":
        channels = tuple(channel.take(rows) for channel in self.channels)
        return Dataset(self.feature_set, channels, self.spam[rows], self.weight[rows])
