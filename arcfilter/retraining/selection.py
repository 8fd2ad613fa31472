"""Which of the labelled messages are trained on, and with what weight."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from arcfilter.retraining.labels import OPERATOR, Label, Trust
from arcfilter.training.dataset import Floats

# A label that merely repeats our verdict would otherwise teach each model its forerunner's errors.
WEIGHTS = {
    Trust.UNREAD: 0.25,
    Trust.UNCHALLENGED: 0.5,
    Trust.READ: 1.0,
    Trust.FILED: 1.0,
    Trust.CORRECTED: 1.0,
}
TOO_OLD = "beyond max_messages"
MOST_SHARE = 0.25
# Never scaled below the weight of this many messages, lest a nearly empty second account
# reduce the only real one to nothing.
LEAST_CAP = 100.0
_ROUNDS = 60


def fair_quota(sizes: Sequence[int], room: int) -> int:
    """The most that each group may keep, so that all fit in `room` and only the largest lose."""
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            return max(share, 1)
        room -= size
    return max(sizes, default=0)


def choose(labels: Mapping[int, Label], room: int) -> list[int]:
    """The samples that fit, in arrival order. Each class and account has an equal claim."""
    chosen = list(labels)
    if len(chosen) > room:
        classes = [[s for s in labels if labels[s].spam == spam] for spam in (False, True)]
        class_room = fair_quota([len(samples) for samples in classes], room)
        chosen = [s for samples in classes for s in _newest(samples, labels, class_room)]
    return sorted(chosen, key=lambda sample: (labels[sample].arrival, sample))


def weigh(labels: Sequence[Label]) -> Floats:
    """Weights by trust, scaled down for an account that would have too large a say in a class."""
    weights = np.array([WEIGHTS[label.trust] for label in labels])
    for spam in (False, True):
        accounts = defaultdict(list)
        for row, label in enumerate(labels):
            if label.spam == spam:
                accounts[label.account].append(row)
        stated = weights[accounts.pop(OPERATOR, [])].sum()
        totals = np.array([weights[rows].sum() for rows in accounts.values()])
        cap = _cap(totals, stated)
        for rows, total in zip(accounts.values(), totals, strict=True):
            weights[rows] *= min(1.0, cap / total)
    return weights


def _cap(totals: Floats, stated: float) -> float:
    """The most weight that leaves no account above its share of what all have, once capped."""
    voices = len(totals) + bool(stated)
    if voices < 2:
        return np.inf
    share = max(MOST_SHARE, 1.5 / (voices + 1))  # half with two accounts, 3/8 with three
    cap = float(totals.max())
    for _ in range(_ROUNDS):
        cap = min(cap, share * float(np.minimum(totals, cap).sum() + stated))
    return max(cap, LEAST_CAP)


def _newest(samples: list[int], labels: Mapping[int, Label], room: int) -> list[int]:
    accounts = defaultdict(list)
    for sample in sorted(
        samples, key=lambda s: (labels[s].trust == Trust.CORRECTED, labels[s].arrival, s)
    ):
        accounts[labels[sample].account].append(sample)
    quota = fair_quota([len(own) for own in accounts.values()], room)
    return [sample for own in accounts.values() for sample in own[-quota:]]
