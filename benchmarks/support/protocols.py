"""The five ways of dividing the corpora into training and test mail. Scores are pooled over splits.

sa-cv       five folds of the SpamAssassin corpus; message i is in fold i mod 5
sa-time     train on its first half, test on the second
sa-small    the same, with every tenth message of the first half
sa-nightly  from message 1,000, test each block of 200 after training on all before it
ling        Ling-Spam's ten parts as folds
"""

from typing import NamedTuple

from benchmarks.support.corpora import Mail, halves, lingspam_parts, spamassassin

PROTOCOLS = ("sa-cv", "sa-time", "sa-small", "sa-nightly", "ling")
FOLDS = 5
FIRST_NIGHT, NIGHT = 1000, 200


class Split(NamedTuple):
    train: list[Mail]
    test: list[Mail]


def splits(protocol, thin=1):
    """`thin` keeps every so-manyth message on each side of each split."""
    return [Split(train[::thin], test[::thin]) for train, test in _whole_splits(protocol)]


def add_protocol_option(parser):
    parser.add_argument(
        "--protocol", action="append", choices=PROTOCOLS, help="repeatable (default: all)"
    )


def _whole_splits(protocol):
    if protocol == "ling":
        numbered = [(n, mail) for n, part in enumerate(lingspam_parts()) for mail in part]
        return _folds(numbered)
    mails = spamassassin()
    if protocol == "sa-cv":
        return _folds([(place % FOLDS, mail) for place, mail in enumerate(mails)])
    if protocol == "sa-nightly":
        starts = range(FIRST_NIGHT, len(mails), NIGHT)
        return [(mails[:start], mails[start : start + NIGHT]) for start in starts]
    first, second = halves(mails)
    return [({"sa-time": first, "sa-small": first[::10]}[protocol], second)]


def _folds(numbered):
    return [
        ([m for n, m in numbered if n != fold], [m for n, m in numbered if n == fold])
        for fold in sorted({n for n, _ in numbered})
    ]
