"""The boosted member of arc: many naive Bayes rounds on logistic loss, summed into one table.

Each round fits naive Bayes to the messages as weighted by how wrong the rounds so far are on them,
and learns its own vote. The rounds are linear, so the filter pays one look-up a feature for all.
"""

import numpy as np

from arcfilter.features.sets import WORDS
from arcfilter.model.members import LinearMember
from arcfilter.training.dataset import Bools, Floats, Rows
from arcfilter.training.logistic import fit_logistic, sigmoid
from arcfilter.training.submatrix import Submatrix
from arcfilter.training.tables import linear_member, most_frequent

# Added to a feature's frequency in each class. It keeps a round from resting on rare features.
SMOOTHING = 0.015
# Added to a message's number of features, so that a few words cannot make a strong verdict.
DAMPING = 20.0
# Features in fewer messages only let the rounds learn those messages by heart.
LEAST_MESSAGES = 3
# No message weighs more in a round than this many average ones, or a wrong label would take over.
MOST_PULL = 10.0
_NEWTON_STEPS = 3


def boost(rows: Rows, spam: Bools, trust: Floats, rounds: int, most: int) -> LinearMember:
    """Rows with no trust are left out. The table has at most `most` features."""
    used = trust > 0
    least = LEAST_MESSAGES if used.sum() >= 10 * LEAST_MESSAGES else 1
    counts = rows.weigh_columns(used.astype(float))
    columns = most_frequent(np.flatnonzero(counts >= least), counts, most)
    columns = columns[np.argsort(-counts[columns], kind="stable")]
    classes = [Submatrix(rows, used & members, columns) for members in (spam, ~spam)]
    order = np.concatenate([group.rows for group in classes])
    spam, trust = spam[order], trust[order]
    shrink = 1 / np.sqrt(rows.lengths[order] + DAMPING)
    table, bias, odds = np.zeros(len(columns)), 0.0, np.zeros(len(order))
    for _ in range(rounds):
        wrongness = trust * sigmoid(np.where(spam, -odds, odds))
        in_spam = classes[0].frequencies(_bounded(wrongness[spam]))
        in_ham = classes[1].frequencies(_bounded(wrongness[~spam]))
        weights = np.log((in_spam + SMOOTHING) / (in_ham + SMOOTHING))
        evidence = shrink * np.concatenate([group.sums(weights) for group in classes])
        inputs = np.column_stack([evidence, np.ones(len(order))])
        vote, offset = fit_logistic(inputs, spam.astype(float), trust, _NEWTON_STEPS, odds)
        table += vote * weights
        bias += offset
        odds += vote * evidence + offset
    name = f"boosted words ({rounds} rounds)"
    return linear_member(name, WORDS, rows.keys[columns], table, bias, "root_of_features", DAMPING)


def _bounded(wrongness: Floats) -> Floats:
    """Shares of one class that add up to 1."""
    capped = np.minimum(wrongness, MOST_PULL * wrongness.mean()) + 1e-300
    return np.asarray(capped / capped.sum())
