"""List the messages in a file that may be an mbox or a single message, compressed or not."""

import os
import zlib
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain, islice

from arcfilter.mail.headers import split_message
from arcfilter.mail.limits import MAX_MESSAGE_BYTES
from arcfilter.stores.compression import open_expanded
from arcfilter.stores.directory import modified
from arcfilter.stores.emlx import find_emlx, is_emlx
from arcfilter.stores.entry import Found
from arcfilter.stores.formats import HEAD_BYTES, refuse_unsupported, starts_like_mbox
from arcfilter.stores.mbox import Piece, message_of, split_mbox
from arcfilter.stores.mbox_headers import is_pseudo_message, read_flags, read_labels, separator_time
from arcfilter.stores.skips import UNSUPPORTED, VANISHED, SkippedError, cannot_read
from arcfilter.stores.stored import Carried, MessageFile, Stored, content_key


class MboxSlice:
    """One message of a plain mbox. The checksum shows when compaction has moved it since."""

    __slots__ = ("name", "_path", "_offset", "_size", "_checksum", "_quoted")

    def __init__(self, name: str, path: str, piece: Piece) -> None:
        self.name = name
        self._path = path
        self._offset = piece.offset
        self._size = len(piece.data)
        self._checksum = zlib.crc32(piece.data)
        self._quoted = piece.quoted

    def read(self) -> bytes:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                data = file.read(self._size)
        except OSError as error:
            raise cannot_read(self._path, error) from None
        if zlib.crc32(data) != self._checksum:
            raise SkippedError(VANISHED, f"{self._path} changed while it was read; try again")
        return message_of(data, self._quoted)

    def key(self) -> str:
        try:
            return content_key(self._path, self.read())
        except SkippedError:
            return self.name  # read() will say what is wrong


class Revisited:
    """Stands in for a Carried message, to save its memory at the price of a pass over its file."""

    __slots__ = ("name", "_path")

    def __init__(self, name: str, path: str) -> None:
        self.name = name
        self._path = path

    def read(self) -> bytes:
        for found in list_file(self._path) if os.path.isfile(self._path) else ():
            if found.stored.name == self.name:
                return found.stored.read()
        raise SkippedError(VANISHED, f"{self.name} cannot be read again; save it to a file first")

    def key(self) -> str:
        return content_key(self._path, self.read())


def list_file(path: str) -> Iterator[Found]:
    """An empty file is an empty mbox, unless its name says that it is one message."""
    if is_single(path) and os.path.isfile(path):
        yield find_single(path)
        return
    with open_expanded(path) as stream:
        head = stream.peek(HEAD_BYTES)
        refuse_unsupported(path, head)
        if starts_like_mbox(head):
            _refuse_bare_returns(path, head)
            yield from _list_mbox(path, stream)
        elif head and os.path.isfile(path):
            yield find_single(path)
        elif head:
            yield Found(Carried(path, stream.read(MAX_MESSAGE_BYTES)))


def is_single(name: str) -> bool:
    return name.lower().endswith((".eml", ".emlx", ".eml.gz", ".eml.bz2", ".eml.xz", ".eml.zst"))


def find_single(path: str) -> Found:
    return find_emlx(path) if is_emlx(path) else Found(MessageFile(path), arrival=modified(path))


def count_mbox(path: str, most: int) -> int:
    """How many messages the file would hold as an mbox, up to `most`; 0 if it is none."""
    try:
        with open_expanded(path) as stream:
            if starts_like_mbox(stream.peek(HEAD_BYTES)):
                return sum(1 for _ in islice(split_mbox(stream), most))
    except SkippedError:
        pass  # reading it in earnest will say what is wrong
    return 0


def _refuse_bare_returns(path: str, head: bytes) -> None:
    """Or the whole file would pass for one message."""
    if b"\n" not in head and head.count(b"\r") > 1:
        raise SkippedError(
            UNSUPPORTED,
            f"{path} has the line ends of classic Mac OS; convert it with `tr '\\r' '\\n'`",
        )


def _list_mbox(path: str, stream: BufferedReader) -> Iterator[Found]:
    pieces = split_mbox(stream)
    first = list(islice(pieces, 2))
    alone = len(first) == 1
    if is_pseudo_message(first[0].data, alone):
        del first[0]
    for number, piece in enumerate(chain(first, pieces), 1):
        name = path if alone else f"{path}:{number}"
        raw = message_of(piece.data, piece.quoted)
        stored: Stored
        if alone and not piece.offset and os.path.isfile(path):
            stored = MessageFile(path)  # the very bytes that --stdin would be given
        else:
            stored = MboxSlice(name, path, piece) if stream.seekable() else Carried(name, raw)
        headers, _ = split_message(raw)
        arrival = separator_time(piece.data[:HEAD_BYTES].partition(b"\n")[0]) or modified(path)
        yield Found(stored, read_flags(headers), arrival, labels=read_labels(headers))
