"""Read an index in the TREC spam track's form: "spam PATH" or "ham PATH" on each line.

Line ends, a byte order mark, blank lines, "#" comments, the label's case and the white space
around it make no difference. A path runs to the end of its line, and starts at the index's folder.
"""

import io
import os
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from typing import NamedTuple

from arcfilter.errors import SourceError
from arcfilter.stores.entry import Entry, Folder, OnFolder, Role
from arcfilter.stores.skips import cannot_read
from arcfilter.stores.stored import MessageFile

MAX_LINE_CHARACTERS = 8192

_FORM = 'write "spam PATH" or "ham PATH" on each line'


class Line(NamedTuple):
    number: int
    label: str  # in lower case
    path: str


def list_labelled_index(index: str, on_folder: OnFolder) -> Iterator[Entry]:
    folders = {role.value: Folder("", "", index, role, True) for role in (Role.HAM, Role.SPAM)}
    for folder in folders.values():
        on_folder(folder)
    for line in read_index(index):
        if line.label not in folders:
            raise SourceError(
                f"{index}, line {line.number}: {line.label[:40]!r} is no label; {_FORM}"
            )
        yield Entry(MessageFile(line.path), folders[line.label])


def read_index(index: str) -> Iterator[Line]:
    """The lines, with whatever labels they have, and with paths that can be opened."""
    folder = os.path.dirname(index)
    try:
        with open(index, "rb") as file:
            for line in parse_index(file, index):
                yield Line(line.number, line.label, _locate(folder, line.path))
    except OSError as error:
        raise SourceError(str(cannot_read(index, error))) from None


def parse_index(file: io.BufferedReader, name: str) -> Iterator[Line]:
    # Windows PowerShell writes UTF-16. Otherwise a path's bytes must reach the system unchanged.
    wide = file.peek().startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    encoding, errors = ("utf-16", "replace") if wide else ("utf-8", "surrogateescape")
    with io.TextIOWrapper(file, encoding, errors) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
            if "\0" in line or len(line) == MAX_LINE_CHARACTERS:
                raise SourceError(f"{name}, line {number}: this is not an index; {_FORM}")
            # Indexes that were joined with cat have a byte order mark on later lines too.
            words = line.lstrip("\ufeff").strip().split(None, 1)
            if not words or words[0].startswith("#"):
                continue
            if len(words) == 1:
                raise SourceError(
                    f"{name}, line {number}: {words[0][:80]!r} lacks a label or a path; {_FORM}"
                )
            yield Line(number, words[0].lower(), words[1])


def _locate(folder: str, path: str) -> str:
    """Quotes and backslashes belong to the name only if such a file exists."""
    if not path.isascii():
        path = os.fsdecode(path.encode(errors="surrogateescape"))  # whatever the locale
    as_written = os.path.join(folder, path)
    plain = path[1:-1] if len(path) > 2 and path[0] == path[-1] in "\"'" else path
    plain = plain.replace("\\", "/")
    if plain == path or os.path.lexists(as_written):
        return as_written
    return os.path.join(folder, plain)
