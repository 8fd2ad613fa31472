"""Some rows and columns of a channel, as a sparse matrix that boosting multiplies many times."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from arcfilter.training.dataset import Bools, Floats, Indices, Rows

_MATRIX_ENTRIES = 1 << 22
_MOST_PACKED = np.iinfo(np.uint16).max


class Submatrix:
    """Give the commonest columns first: in a large matrix, entries of those take half the room."""

    def __init__(self, rows: Rows, chosen: Bools, columns: Indices) -> None:
        self.rows = np.flatnonzero(chosen)
        self._width = len(columns)
        place = np.full(len(rows.keys), -1, np.int32)
        place[columns] = np.arange(len(columns))
        parts = list(rows.blocks(_MATRIX_ENTRIES))
        self._blocks = [
            _Block(*_restrict(part, chosen[span], place), pack=len(parts) > 1)
            for span, part in parts
        ]
        longest = max(block.offsets[-1] for block in self._blocks)
        self._ones, self._room = np.ones(longest, np.float32), np.empty(longest, np.int32)

    def frequencies(self, shares: Floats) -> NDArray[np.float32]:
        """For each column, the sum of the shares of the rows that have it."""
        single = shares.astype(np.float32)
        return np.asarray(sum(single[span] @ matrix for span, matrix in self._matrices()))

    def sums(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """For each row, the sum of the weights of its columns."""
        return np.concatenate([matrix @ weights for _, matrix in self._matrices()])

    def _matrices(self) -> Iterator[tuple[slice, csr_array]]:
        """Each is good only until the next."""
        start = 0
        for block in self._blocks:
            height, columns = len(block.offsets) - 1, block.columns(self._room)
            matrix: Any = csr_array((height, self._width), dtype=np.float32)
            # Set directly, since the constructor copies arrays that are small views of large ones.
            matrix.data, matrix.indices = self._ones[: len(columns)], columns
            matrix.indptr = block.offsets
            yield slice(start, start + height), matrix
            start += height


class _Block:
    def __init__(self, offsets: NDArray[np.int32], columns: NDArray[np.int32], pack: bool) -> None:
        self.offsets = offsets
        self._plain = None if pack else columns
        if pack:
            self._low = columns.astype(np.uint16)
            self._wide_places = np.flatnonzero(columns > _MOST_PACKED).astype(np.int32)
            self._wide = columns[self._wide_places]

    def columns(self, room: NDArray[np.int32]) -> NDArray[np.int32]:
        if self._plain is not None:
            return self._plain
        columns = room[: len(self._low)]
        columns[:] = self._low
        columns[self._wide_places] = self._wide
        return columns


def _restrict(
    rows: Rows, chosen: Bools, place: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The chosen rows' offsets and columns, renumbered by `place`, where -1 leaves one out."""
    pieces, lengths = [place[:0]], [np.zeros(1, np.int64)]
    for span, block in rows.blocks():
        places = place.take(block.columns[np.repeat(chosen[span], block.lengths)])
        kept = np.flatnonzero(places >= 0)
        ends = np.searchsorted(kept, np.cumsum(block.lengths[chosen[span]]))
        pieces.append(places.take(kept))
        lengths.append(np.diff(ends, prepend=0))
    return np.cumsum(np.concatenate(lengths), dtype=np.int32), np.concatenate(pieces)
