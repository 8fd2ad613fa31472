"""Let a released message through the milter once, by a means that is of no use to a sender.

A release puts a random token in a header and leaves a pass in the quarantine's folder. The milter
redeems the pass and removes the header, as it does every X-Arcfilter header. If the milter is down
the header is delivered, so the token alone opens nothing: a pass holds only for the same text,
submitted from this host, to no more recipients. Addresses and most headers are left out of it,
because MTAs rewrite them on the way.
"""

import contextlib
import hashlib
import ipaddress
import os
import time

from arcfilter.filter.verdict import Envelope
from arcfilter.mail.headers import split_message
from arcfilter.mail.limits import MAX_MESSAGE_BYTES
from arcfilter.state.folder import Folder, open_folder
from arcfilter.state.quarantine_entry import FOLDER

PASS_HEADER = "X-Arcfilter-Release"
PASS_SUFFIX = ".pass"
PASS_SECONDS = 7 * 86400  # an MTA retries a queued submission for five days

# A copy that has reached a mailbox has gained a Delivered-To, and so no longer fits its pass.
_BOUND_HEADERS = ("subject", "content-type", "delivered-to")
# MTAs change line ends, refold, drop NULs, and (Sendmail) break a long line with "!".
_UNSTABLE = bytes(range(ord("!") + 1))
# The milter may have kept no more than the start of a long message.
_BOUND_BODY_BYTES = MAX_MESSAGE_BYTES // 4


def issue(folder: Folder, raw: bytes, recipient_count: int) -> tuple[bytes, str]:
    """Returns the message to submit, and the name of its pass in `folder`. Raises OSError."""
    marked = f"{PASS_HEADER}: {os.urandom(16).hex()}\n".encode() + raw
    name = _pass_name(marked, *split_message(marked))
    folder.publish(name, b"%d\n" % recipient_count)
    return marked, name


def redeem(state_dir: str | os.PathLike[str], raw: bytes, envelope: Envelope) -> bool:
    """True once, for a released message on its way back. Never raises."""
    if not _is_this_host(envelope.client_address):
        return False
    headers, body_start = split_message(raw)
    if PASS_HEADER.lower() not in headers:
        return False
    name = _pass_name(raw, headers, body_start)
    with contextlib.suppress(OSError, ValueError), open_folder(state_dir, FOLDER) as folder:
        with folder.open(name) as file:
            recipient_count = int(file.read(20))
        fresh = time.time() - folder.status(name).st_mtime < PASS_SECONDS
        if fresh and len(envelope.recipients) <= recipient_count:
            folder.remove(name)  # of two at once, only one can
            return True
    return False


def _pass_name(raw: bytes, headers: dict[str, bytes], body_start: int) -> str:
    values = [headers.get(name, b"") for name in (PASS_HEADER.lower(), *_BOUND_HEADERS)]
    stable = [value.translate(None, _UNSTABLE) for value in (*values, raw[body_start:])]
    digest = hashlib.sha256(b"\n".join(value[:_BOUND_BODY_BYTES] for value in stable))
    return digest.hexdigest() + PASS_SUFFIX


def _is_this_host(client_address: str) -> bool:
    if not client_address:
        return True  # not a network client at all
    try:
        address = ipaddress.ip_address(client_address.removeprefix("IPv6:"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
