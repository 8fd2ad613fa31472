"""The counted member of arc: plain naive Bayes with Robinson's smoothing.

It is never fitted to its own mistakes, so it holds up where boosting suffers: on mail that has
drifted, on little mail, and under wrong labels.
"""

import numpy as np

from arcfilter.model.members import LinearMember
from arcfilter.training.dataset import Bools, Floats, Rows
from arcfilter.training.tables import linear_member, most_frequent

# How many messages' worth of "no opinion" each feature starts with.
PRIOR_MESSAGES = 0.1
# A feature counts only if its spam share is this far from a half.
LEAST_LEAN = 0.3
# Added to the number of features that count, so that a few cannot make a strong verdict.
DAMPING = 10.0


def count(
    name: str, channel: int, rows: Rows, spam: Bools, trust: Floats, most: int
) -> LinearMember:
    """Rows with no trust are left out. The table has at most `most` features."""
    in_spam, seen = rows.weigh_columns(trust * spam), rows.weigh_columns(trust * ~spam)
    seen += in_spam
    # Twice the table, since some will not lean far enough; all would not fit into memory.
    columns = most_frequent(np.flatnonzero(seen), seen, 2 * most)
    total, spam_total = seen[columns], in_spam[columns]
    # As if both classes were the same size, so that the mix of the training set does not count.
    spam_rate = spam_total / float(trust[spam].sum())
    share = spam_rate / (spam_rate + (total - spam_total) / float(trust[~spam].sum()))
    lean = (PRIOR_MESSAGES / 2 + total * share.astype(float)) / (PRIOR_MESSAGES + total)
    kept = most_frequent(np.flatnonzero(np.abs(lean - 0.5) > LEAST_LEAN), total, most)
    lean = np.clip(lean[kept], 1e-9, 1 - 1e-9)
    keys, weights = rows.keys[columns[kept]], np.log(lean / (1 - lean))
    return linear_member(name, channel, keys, weights, 0.0, "known_features", DAMPING)
