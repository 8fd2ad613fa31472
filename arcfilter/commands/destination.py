"""Check a file that a command is to write, so that it fails before the long work and not after."""

import os

from arcfilter.atomic import follow_links
from arcfilter.errors import ArcfilterError
from arcfilter.stores.compression import open_expanded
from arcfilter.stores.formats import HEAD_BYTES, looks_like_message, starts_like_mbox
from arcfilter.stores.skips import SkippedError


def check_destination(path: str, option: str) -> None:
    if fault := _fault(path):
        raise ArcfilterError(f"cannot write '{path}': {fault}; give {option} another file")


def _fault(path: str) -> str:
    if os.path.isdir(path) or path.endswith(os.sep):
        return "it is a folder"
    if not path or (os.path.exists(path) and not os.path.isfile(path)):
        return "it is not a file"
    folder = os.path.dirname(follow_links(path))
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        return f"{folder} is not a writable folder"
    return "it holds mail, which would be lost" if _holds_mail(path) else ""


def _holds_mail(path: str) -> bool:
    """One slip, such as `--model ham.mbox`, must not cost a mailbox."""
    try:
        with open_expanded(path) as stream:
            head = stream.read(HEAD_BYTES)
    except SkippedError:
        return False
    # A model's tables may spell a header by chance, but only after a zero byte.
    return starts_like_mbox(head) or looks_like_message(head.partition(b"\0")[0])
