"""A model's note of which messages it learned, so that it is never tested on them.

It is a Bloom filter over a digest of each message's words. It never misses a learned message, and
takes about one in fifty of the others for learned, which only leaves them out of a test.
"""

import numpy as np
from numpy.typing import NDArray

from arcfilter.features.sets import WORDS
from arcfilter.training.dataset import Bools, Dataset

_BITS_PER_MESSAGE = 8
# Odd, so that each spreads the digest over all 64 bits. Stored notes depend on them.
_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], np.uint64
)


def note_learned(dataset: Dataset) -> bytes:
    bits = np.zeros(_BITS_PER_MESSAGE * len(dataset), bool)
    bits[_places(dataset, len(bits))] = True
    return np.packbits(bits).tobytes()


def was_learned(note: bytes, dataset: Dataset) -> Bools:
    """For each row, whether the model with this note may have learned it."""
    bits = np.unpackbits(np.frombuffer(note, np.uint8))
    return np.asarray(bits[_places(dataset, len(bits))].all(axis=1))


def _places(dataset: Dataset, bits: int) -> NDArray[np.uint64]:
    words = dataset.channels[WORDS]
    digests = words.sum_rows(words.keys).astype(np.uint64)
    return (np.outer(digests, _MULTIPLIERS) >> np.uint64(32)) % np.uint64(bits)
