"""Sort the files of a directory that is no Maildir into messages, mboxes and bookkeeping."""

import os
import re
from typing import NamedTuple

from arcfilter.stores.directory import Listing
from arcfilter.stores.mail_file import count_mbox, is_single
from arcfilter.stores.maildir import is_bookkeeping

_MH_MARKS = frozenset({".mh_sequences", ".xmhcache", ".claws_mark", ".sylpheed_mark"})
# MH's removed messages, editors' backups, and the indexes of Thunderbird and Apple Mail.
_NOT_MAIL = re.compile(
    r"[,#]\d+|.*~|.*\.(?:msf|dat|plist|emlxpart|lock|ibex\.index.*|cmeta)"
    r"|table_of_contents|thumbs\.db|desktop\.ini|(?:filter|junk)log\.html",
    re.IGNORECASE | re.DOTALL,
)
_MBOX_NAME = re.compile(r"(?:.*\.)?(?:mbox|mbx)(?:\.(?:gz|bz2|xz|zst))?", re.IGNORECASE | re.DOTALL)
_SAMPLE_FILES = 12


class LooseFiles(NamedTuple):
    messages: list[str]
    mboxes: list[str]


def sort_files(path: str, listing: Listing, strict: bool) -> LooseFiles:
    """With `strict`, a file is a message only if it is named like one, as in MH or .eml trees."""
    if _MH_MARKS.intersection(listing.files):
        return LooseFiles([name for name in listing.files if _is_number(name)], [])
    names = [n for n in listing.files if not is_bookkeeping(n) and not _NOT_MAIL.fullmatch(n)]
    beside = {*listing.files, *listing.folders}
    mboxes = {
        name
        for name in names
        if _MBOX_NAME.fullmatch(name) or f"{name}.msf" in beside or f"{name}.sbd" in beside
    }
    unknown = [n for n in names if not (n in mboxes or is_single(n) or _is_number(n))]
    # A number is mostly MH's name for a message, but people also name an mbox for its year.
    numbered = [n for n in names if n not in mboxes and _is_number(n)]
    for group, certain in ((unknown, strict), (numbered, False)):
        if certain or _hold_mboxes(path, group):
            mboxes.update(name for name in group if count_mbox(os.path.join(path, name), 1))
    left_out = mboxes.union(unknown) if strict else mboxes
    return LooseFiles([n for n in names if n not in left_out], [n for n in names if n in mboxes])


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit()


def _hold_mboxes(path: str, names: list[str]) -> bool:
    """A saved message often starts with "From " too, and now and then quotes another one whole.

    So the directory is judged as one: in a directory of mboxes, many files hold several messages.
    """
    sample = names[:: max(1, len(names) // _SAMPLE_FILES)]
    counts = [count for name in sample if (count := count_mbox(os.path.join(path, name), 3))]
    several = len(counts) - counts.count(1)
    return 2 * several > len(counts) or (3 in counts and 4 * several >= len(counts))
