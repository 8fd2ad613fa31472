from array import array

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from arcfilter.features.sets import PAPER
from arcfilter.training.builder import DatasetBuilder
from arcfilter.training.tables import most_frequent

# Small numbers all fall into one bucket, which is the builder's worst case.
HASHES = st.integers(0, 30) | st.integers(0, 2**32 - 1)
ROWS = st.lists(st.lists(HASHES, unique=True, max_size=12), min_size=1, max_size=8)


def build(rows, order=None):
    builder = DatasetBuilder(PAPER)
    for number, row in enumerate(rows):
        builder.add((array("I", row).tobytes(),), number % 2 == 1)
    return builder.build(order)


def listed(rows):
    return [part.tolist() for part in np.split(rows.keys[rows.columns], rows.offsets[1:-1])]


@given(ROWS)
def test_rows_come_back_as_they_went_in_or_in_the_order_asked_for(rows):
    assert listed(build(rows).channels[0]) == rows
    order = np.arange(len(rows))[::-2]
    reordered = build(rows, order)
    assert listed(reordered.channels[0]) == rows[::-2]
    assert reordered.spam.tolist() == (order % 2 == 1).tolist()


@given(ROWS)
def test_sums_counts_blocks_and_restriction_match_plain_python(rows):
    words = build(rows).channels[0]
    keys, even = words.keys.tolist(), np.arange(len(rows)) % 2 == 0
    assert words.sum_rows(words.keys).tolist() == list(map(sum, rows))
    counts = [sum(key in row for row in rows[::2]) / 2 for key in keys]
    assert words.weigh_columns(even / 2).tolist() == counts
    assert [row for _, block in words.blocks(5) for row in listed(block)] == rows
    narrow = words.restrict(even, np.arange(0, len(keys), 2))
    assert listed(narrow) == [[key for key in row if key in keys[::2]] for row in rows[::2]]


def test_the_most_frequent_columns_are_kept_in_order():
    counts = np.array([1, 5, 1, 9, 1, 7], np.float32)
    assert most_frequent(np.arange(5), counts, 3).tolist() == [0, 1, 3]
