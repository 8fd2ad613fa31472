"""Group messages that are nearly the same, such as one spam sent to many addresses.

A learner that has seen one of a group knows the rest, so a group split across folds would flatter
it. Labels play no part here.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arcfilter.features.sets import PAIRS, WORDS
from arcfilter.training.dataset import Dataset, Indices, Rows

NEARLY_THE_SAME = 0.9  # features in common, as a share of the features that either has
# MinHash proposes the pairs to compare. With 8 bands of 8 hashes, two messages that are 90% alike
# meet in some band 99 times in 100, and two that are identical meet in all.
_BANDS = 8
_HASHES_PER_BAND = 8


def group_duplicates(dataset: Dataset, likeness: float = NEARLY_THE_SAME) -> Indices:
    """A group number for each message. Being alike in words, or in word pairs, is enough.

    The word pairs hold no headers, so they join copies that differ only in how they were sent.
    The other channels see too little: one sender's headers are the same on any message.
    """
    texts = dataset.channels[WORDS : PAIRS + 1]
    pairs = [pair for rows in texts for pair in _alike_pairs(rows, likeness)]
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    links = coo_array((np.ones(len(pairs)), (first, second)), shape=(len(dataset), len(dataset)))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _alike_pairs(rows: Rows, likeness: float) -> Iterator[tuple[int, int]]:
    filled = np.flatnonzero(rows.lengths)
    rng = np.random.default_rng(0)  # the groups are a fact about the mail, whatever --seed is
    candidates: set[tuple[int, int]] = set()
    for _ in range(_BANDS):
        # Each message meets one neighbour in its bucket, so a large bucket costs no more a head.
        # A signature of the whole row keeps identical rows next to each other.
        buckets = _band(rows, rng)
        order = np.lexsort((rows.sum_rows(rows.keys)[filled], buckets))
        same = np.flatnonzero(np.diff(buckets[order]) == 0)
        candidates.update(zip(filled[order[same]], filled[order[same + 1]], strict=True))
    return (pair for pair in candidates if _likeness(rows, *pair) >= likeness)


def _band(rows: Rows, rng: np.random.Generator) -> NDArray[np.uint64]:
    """For each row that has features, a digest of its first feature in each of a few shuffles."""
    digest = np.zeros(np.count_nonzero(rows.lengths), np.uint64)
    for _ in range(_HASHES_PER_BAND):
        places = rng.integers(0, 2**32, len(rows.keys), np.uint32)
        least = [
            np.minimum.reduceat(places[block.columns], block.offsets[:-1][block.lengths > 0])
            for _, block in rows.blocks()
        ]
        digest = digest * np.uint64(1_000_003) + np.concatenate(least)
    return digest


def _likeness(rows: Rows, first: int, second: int) -> float:
    one, other = (rows.columns[rows.offsets[i] : rows.offsets[i + 1]] for i in (first, second))
    shared = len(np.intersect1d(one, other, assume_unique=True))
    return shared / (len(one) + len(other) - shared)
