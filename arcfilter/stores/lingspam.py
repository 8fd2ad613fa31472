"""List the Ling-Spam corpus from its folder or its archive, which is never unpacked to disk.

Both give the same order: by part, then by file name.
"""

import io
import os
import re
from collections.abc import Iterator

from arcfilter.errors import SourceError
from arcfilter.stores.compression import open_expanded
from arcfilter.stores.directory import list_directory, natural_order
from arcfilter.stores.entry import Entry, Folder, OnFolder, Role
from arcfilter.stores.stored import Carried, MessageFile, Stored

VARIANTS = ("bare", "stop", "lemm", "lemm_stop")
# The whole corpus expands to less than a third of this.
MAX_ARCHIVE_BYTES = 128 << 20

_REMEDY = "--lingspam takes lingspam_public.tar.gz or the folder that it unpacks to"
_PART = re.compile(r"part([0-9]{1,4})")
_File = tuple[int, str, Stored]  # its part, its bare name, and where it lies


def list_lingspam(path: str, variant: str | None, on_folder: OnFolder) -> Iterator[Entry]:
    """`path` may also be one variant's own folder, if `variant` names no other."""
    files = _in_folder(path, variant) if os.path.isdir(path) else _in_archive(path, variant)
    ordered = sorted(files, key=lambda file: (file[0], natural_order(file[1])))
    if not ordered:
        raise SourceError(f"{path} holds no {variant or VARIANTS[0]}/part1 and so on; {_REMEDY}")
    ham, spam = (Folder("", "", path, role, True) for role in (Role.HAM, Role.SPAM))
    on_folder(ham)
    on_folder(spam)
    for part, name, stored in ordered:
        yield Entry(stored, spam if name.startswith("spmsg") else ham, part=part)


def _is_message(name: str) -> bool:
    return name.endswith(".txt") and not name.startswith(".")


def _in_folder(path: str, variant: str | None) -> Iterator[_File]:
    wanted = variant or VARIANTS[0]
    tops = [os.path.join(path, wanted), os.path.join(path, "lingspam_public", wanted)]
    if variant in (None, os.path.basename(os.path.abspath(path))):
        tops.append(path)
    for top in [top for top in tops if os.path.isdir(top)][:1]:
        for folder in list_directory(top).folders:
            if part := _PART.fullmatch(folder):
                for name in filter(_is_message, list_directory(os.path.join(top, folder)).files):
                    yield int(part[1]), name, MessageFile(os.path.join(top, folder, name))


def _in_archive(path: str, variant: str | None) -> Iterator[_File]:
    import tarfile

    try:
        with open_expanded(path) as stream:
            capped = _Capped(stream, path)
            with tarfile.open(fileobj=capped, mode="r|") as archive:
                for member in archive:
                    folder, part, name = ["", "", *member.name.split("/")][-3:]
                    found = _PART.fullmatch(part) if folder == (variant or VARIANTS[0]) else None
                    wanted = _is_message(name) and member.isfile() and not member.issparse()
                    if found and wanted and (file := archive.extractfile(member)):
                        yield int(found[1]), name, Carried(f"{path}:{member.name}", file.read())
            # tarfile stops at its own end mark, short of the checksum that shows damage.
            while capped.read(tarfile.RECORDSIZE):
                pass
    except tarfile.TarError as error:
        raise SourceError(f"{path} is no whole tar archive ({error}); {_REMEDY}") from None


class _Capped(io.BufferedIOBase):
    """Beneath tarfile, since that reads a long name or an extended header of any size."""

    def __init__(self, stream: io.BufferedReader, path: str) -> None:
        self._stream = stream
        self._path = path
        self._count = 0

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(size)
        self._count += len(data)
        if self._count > MAX_ARCHIVE_BYTES:
            raise SourceError(f"{self._path} expands far beyond Ling-Spam's size; {_REMEDY}")
        return data
