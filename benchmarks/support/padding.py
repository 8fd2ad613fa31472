"""The good-word attack: append words of ordinary ham to spam, where a reader would see them."""

import base64
import email
import email.policy
import quopri
import re
from collections import Counter

from arcfilter.mail.message import read_message, visible_text

WORDS = 200
# A ham-leaning word is in at least this many times the share of ham that it is of spam.
LEAN = 3
_POLICY = email.policy.compat32.clone(mangle_from_=False, max_line_length=None)
_ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
_END_OF_HTML = re.compile(rb"(?i)</body|</html|\Z")


def ham_words(training):
    """Two lists: the words that most ham has, and the same among those that lean towards ham."""
    ham, spam = (_word_shares([m for m in training if m.spam == label]) for label in (False, True))
    ranked = sorted(ham, key=lambda word: (-ham[word], word))
    leaning = [word for word in ranked if ham[word] >= LEAN * spam.get(word, 0)]
    return ranked[:WORDS], leaning[:WORDS]


def pad(raw, words):
    """Every text part gets them, in its own encoding, so that no alternative is left without."""
    lines = (" ".join(words[start : start + 8]) for start in range(0, len(words), 8))
    padding = "\n".join(lines).encode()
    message = email.message_from_bytes(raw, policy=_POLICY)
    # A multipart whose boundary is missing has text in place of parts.
    texts = [
        part
        for part in message.walk()
        if part.get_content_maintype() in ("text", "multipart") and not part.is_multipart()
    ]
    if not texts:
        return raw + b"\n" + padding + b"\n"
    for part in texts:
        _pad_part(part, padding)
    # The original head, which the email package would fold anew.
    return raw.partition(b"\n\n")[0] + b"\n\n" + message.as_bytes().partition(b"\n\n")[2]


def write_padded(folder, mails, words):
    copies = [mail._replace(path=folder / str(number)) for number, mail in enumerate(mails)]
    for mail, copy in zip(mails, copies, strict=True):
        copy.path.write_bytes(pad(mail.path.read_bytes(), words))
    return copies


def shows(raw, words):
    return set(words) <= _words(raw)


def _pad_part(part, padding):
    text = part.get_payload(decode=True)
    if part.get_content_subtype() == "html":
        end = _END_OF_HTML.search(text).start()
        text = text[:end] + b"\n<p>" + padding + b"</p>\n" + text[end:]
    else:
        text += b"\n" + padding + b"\n"
    encoding = str(part.get("Content-Transfer-Encoding", "")).lower()
    part.set_payload(_ENCODERS.get(encoding, bytes)(text))


def _words(raw):
    return set(re.findall(r"\b[a-z]{3,}\b", visible_text(read_message(raw))))


def _word_shares(mails):
    counts = Counter(word for mail in mails for word in _words(mail.path.read_bytes()))
    return {word: count / len(mails) for word, count in counts.items()}
