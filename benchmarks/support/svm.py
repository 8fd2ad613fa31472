"""A linear SVM as a filter: binary words and word pairs of the headers and the decoded text."""

import email
import functools

import numpy as np
from scipy.sparse import vstack
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.svm import LinearSVC

from benchmarks.support.filters import Filter

_HASHER = HashingVectorizer(n_features=2**20, ngram_range=(1, 2), binary=True, alternate_sign=False)


class Svm(Filter):
    """C = 1, on rows of unit length. Spam is a margin above 0."""

    def __init__(self, home):
        self._learned = []

    def learn(self, mails):
        self._learned += mails
        rows = _rows(self._learned)
        self._used = np.flatnonzero(rows.getnnz(axis=0))  # the same fit, without empty columns
        labels = [mail.spam for mail in self._learned]
        self._model = LinearSVC(C=1, random_state=0).fit(rows[:, self._used], labels)

    def score(self, mails):
        margins = self._model.decision_function(_rows(mails)[:, self._used])
        return [(margin, margin > 0) for margin in margins]


def _rows(mails):
    return vstack([_row(mail.path) for mail in mails], format="csr")


@functools.cache
def _row(path):
    message = email.message_from_bytes(path.read_bytes())
    texts = [f"{name}: {value}" for name, value in message.items()]
    texts += [_text(part) for part in message.walk() if part.get_content_maintype() == "text"]
    return _HASHER.transform(["\n".join(texts)])


def _text(part):
    body = part.get_payload(decode=True)
    try:
        return body.decode(part.get_content_charset() or "latin-1", "replace")
    except (LookupError, ValueError):
        return body.decode("latin-1")
