"""Any file is refused with a ModelError or scores; our msgpack reader agrees with msgpack."""

import math

import msgpack

from arcfilter.errors import ModelError
from arcfilter.features.sets import channel_count
from arcfilter.model.codec import decode, encode
from arcfilter.model.unpack import unpack
from tests.support.models import hashes, small_model, with_checksum

SEEDS = [encode(small_model())]


def check(data):
    try:
        value = unpack(data)
    except ValueError:
        return
    assert msgpack.packb(value) == msgpack.packb(msgpack.unpackb(data))
    try:
        model = decode(with_checksum(data))
    except ModelError:
        return
    score = model.ensemble.score((hashes("prize", "cash"),) * channel_count(model.feature_set))
    assert math.isfinite(model.points(score)) and 0 <= model.probability(score) <= 1
