"""Say when two copies are one message.

The fingerprint covers the From header, the subject without filters' tags, and the body. It is the
same at the milter, in the quarantine and in any store, and for every recipient of one campaign.
The retraining state keeps fingerprints, so the recipe never changes.
"""

from hashlib import sha256

from arcfilter.mail.encoded_words import decode_header
from arcfilter.mail.headers import split_message
from arcfilter.mail.subject import strip_tags

_DIGEST_BYTES = 16
_BODY_BYTES = 1 << 20
# What mail gains or loses on its way: line ends, the folding of long lines, and mbox's ">From".
_UNSTABLE = b" \t\r\n>"


def fingerprint(raw: bytes) -> bytes:
    headers, body_start = split_message(raw)
    subject = strip_tags(decode_header(headers.get("subject", b"")))
    # Cut twice, so that the second cut falls on the same byte whatever the line ends are.
    body = raw[body_start : body_start + 4 * _BODY_BYTES].translate(None, _UNSTABLE)
    fields = (
        headers.get("from", b"").translate(None, _UNSTABLE),
        "".join(subject.split()).encode(errors="replace"),
        body[:_BODY_BYTES],
    )
    return sha256(b"\n".join(fields)).digest()[:_DIGEST_BYTES]
