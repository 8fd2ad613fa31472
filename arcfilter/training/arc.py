"""The default learner."""

import numpy as np

from arcfilter.model.ensemble import Ensemble
from arcfilter.training.dataset import Dataset
from arcfilter.training.settings import Settings
from arcfilter.training.tables import linear_member


def fit(dataset: Dataset, settings: Settings) -> Ensemble:
    members = []
    for channel, rows in enumerate(dataset.channels):
        spam, ham = rows.count_columns(dataset.spam), rows.count_columns(~dataset.spam)
        seen = np.flatnonzero(spam + ham)
        count = (spam + ham)[seen]
        rate = spam[seen] / max(dataset.spam.sum(), 1)
        share = rate / (rate + ham[seen] / max((~dataset.spam).sum(), 1))
        lean = (0.15 + count * share) / (0.3 + count)
        weights = np.log(lean / (1 - lean))
        members.append(
            linear_member("counted", channel, rows.keys[seen], weights, 0, "known_features", 10)
        )
    return Ensemble(members, [1.0] * len(members), "product")
