"""Generate any amount of distinct mail, with a real corpus's length and a vocabulary like English.

Lengths are log-normal with a mean near 5 KB. Word frequencies follow Zipf's law and then a steeper
tail, so that new words never stop coming. Words are drawn independently, which gives more distinct
pairs than prose has. The classes differ only in how often they use two lists of words, and overlap.
"""

import functools
from concurrent.futures import ProcessPoolExecutor

import numpy as np

BATCH = 1000  # messages to a folder, and to a seed
SPAM_SHARE = 0.3
HTML_SHARE = {False: 0.1, True: 0.5}
MEAN_WORDS, WORDS_SIGMA, MOST_WORDS = 750, 0.9, 30_000
VOCABULARY, COMMON_WORDS = 2_000_000, 10_000
TAIL_SHARE, TAIL_EXPONENT = 0.1, 0.8
TOPICAL_SHARE, TOPIC_WORDS = 0.1, 3000
WORDS_PER_LINE = 12
_WIDTH = 12  # the longest word, and what follows it
_HEAD_WORDS = 11

_HEAD = b"""Return-Path: <%(user)s@%(site)s.example.org>
Received: from mail.%(site)s.example.org (mail.%(site)s.example.org [192.0.2.%(host)d])
\tby mx.example.test (Postfix) with ESMTPS id %(number)010X
\tfor <reader@example.test>; Tue, 05 Mar 2024 10:00:02 +0000 (UTC)
From: %(name)s <%(user)s@%(site)s.example.org>
To: reader@example.test
Subject: %(subject)s
Date: Tue, 05 Mar 2024 10:00:00 +0000
Message-ID: <%(number)d@%(site)s.example.org>
MIME-Version: 1.0
Content-Type: text/%(kind)s; charset=utf-8

"""
_HTML = b"""<html><body><table width="600"><tr><td><font face="Arial"><p>%s</p></font>
<a href="https://www.%s.example.net/%d">more</a></td></tr></table></body></html>
"""


def write_mail(folder, count):
    """Returns a line of an index and a size for each message. More mail starts with the same."""
    starts = range(0, count, BATCH)
    with ProcessPoolExecutor() as pool:
        batches = pool.map(functools.partial(_write_batch, folder, count), starts)
        return [message for batch in batches for message in batch]


def _write_batch(folder, count, first):
    rng = np.random.default_rng([1, first])
    (folder / str(first)).mkdir()
    written = []
    for number in range(first, min(first + BATCH, count)):
        spam = bool(rng.random() < SPAM_SHARE)
        name = f"{first}/{number}.eml"
        size = (folder / name).write_bytes(_message(rng, number, spam))
        written.append((f"{'spam' if spam else 'ham'} {name}\n", size))
    return written


def _message(rng, number, spam):
    length = rng.lognormal(np.log(MEAN_WORDS) - WORDS_SIGMA**2 / 2, WORDS_SIGMA)
    letters = _spellings()[_ranks(rng, _HEAD_WORDS + min(int(length), MOST_WORDS), spam)]
    letters[_HEAD_WORDS + WORDS_PER_LINE :: WORDS_PER_LINE, -1] = ord("\n")
    *words, body = letters.tobytes().translate(None, b"\0").split(b" ", _HEAD_WORDS)
    html = rng.random() < HTML_SHARE[spam]
    head = _HEAD % {
        b"user": words[0],
        b"site": words[1],
        b"name": b" ".join(words[2:4]).title(),
        b"subject": b" ".join(words[4:]).capitalize(),
        b"host": number % 250 + 1,
        b"number": number,
        b"kind": b"html" if html else b"plain",
    }
    if html:
        body = _HTML % (body.replace(b"\n", b"<br>\n"), words[1], number)
    return head + body + b"\n"


def _ranks(rng, count, spam):
    """The words of one message, each as its rank in the vocabulary."""
    kind, draw = rng.random(count), 1 - rng.random(count)
    common = 2 * (COMMON_WORDS / 2) ** draw - 2
    rare = COMMON_WORDS * draw ** (-1 / TAIL_EXPONENT) % VOCABULARY
    spamminess = rng.beta(6, 2) if spam else rng.beta(2, 6)
    topical = TOPIC_WORDS**draw + TOPIC_WORDS * (1 + (kind < TOPICAL_SHARE * spamminess))
    ranks = np.select([kind < TOPICAL_SHARE, kind > 1 - TAIL_SHARE], [topical, rare], common)
    return ranks.astype(np.intp)


@functools.cache
def _spellings():
    """One row for each word: its letters, padding of zeros, and a space. Rare words are longer."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (VOCABULARY, _WIDTH), np.uint8)
    lengths = 2 + np.log10(np.arange(1, VOCABULARY + 1)) + 2 * rng.random(VOCABULARY)
    letters[np.arange(_WIDTH) >= lengths.astype(int)[:, None]] = 0
    letters[:, -1] = ord(" ")
    return letters
