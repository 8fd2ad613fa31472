"""Find the messages whose labels the rest of the mail speaks against."""

import numpy as np

from arcfilter.training.dataset import Dataset, Floats, Indices
from arcfilter.training.threshold import calibrated_log_odds


def doubt(dataset: Dataset, held_out: Floats) -> Floats:
    """For each row, the log odds that it belongs to the other class."""
    return np.where(dataset.spam, -1, 1) * calibrated_log_odds(held_out, dataset.spam)


def rank_misfiled(dataset: Dataset, held_out: Floats) -> Indices:
    """Every row, the most doubtful label first."""
    return np.argsort(-doubt(dataset, held_out), kind="stable")
