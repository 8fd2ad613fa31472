"""No damage within one part of a multipart hides the part after it."""

from arcfilter.mail.mime import list_leaves
from tests.support.reading import MIME_WORDS

WORDS = MIME_WORDS
OUTER = b"outer-7f3a"


def check(data):
    if OUTER in data:
        return
    body = b"--%s\n%s\n--%s\n\nlast" % (OUTER, data.replace(b"\r", b""), OUTER)
    leaves = list_leaves({"content-type": b"multipart/mixed; boundary=" + OUTER}, body, [])
    assert all(0 <= leaf.start <= leaf.end <= len(leaf.body) for leaf in leaves)
    assert body[leaves[-1].start : leaves[-1].end] == b"last"
