"""The sources of labelled mail that a command was given, and all their messages as one listing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from arcfilter.config.sources import Folders
from arcfilter.stores.account import list_account
from arcfilter.stores.entry import Entry, OnFolder, Role
from arcfilter.stores.index import list_labelled_index
from arcfilter.stores.lingspam import list_lingspam
from arcfilter.stores.stated import list_stated


@dataclass(frozen=True)
class Sources:
    ham: tuple[str, ...] = ()
    spam: tuple[str, ...] = ()
    maildirs: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    lingspam: str | None = None
    variant: str | None = None
    folders: Folders = field(default_factory=Folders)

    def __bool__(self) -> bool:
        return bool(self.lingspam) or self._has_real_mail

    @property
    def lingspam_only(self) -> bool:
        return bool(self.lingspam) and not self._has_real_mail

    @property
    def _has_real_mail(self) -> bool:
        return bool(self.ham or self.spam or self.maildirs or self.indexes)


def list_sources(sources: Sources, on_folder: OnFolder = lambda _: None) -> Iterator[Entry]:
    """Every message, those with a `skip` included. `on_folder` hears of empty folders too."""
    if sources.lingspam:
        yield from list_lingspam(sources.lingspam, sources.variant, on_folder)
    for index in sources.indexes:
        yield from list_labelled_index(index, on_folder)
    for label, paths in ((Role.HAM, sources.ham), (Role.SPAM, sources.spam)):
        for path in paths:
            yield from list_stated(path, label, sources.folders, on_folder)
    for path in sources.maildirs:
        yield from list_account(path, sources.folders, on_folder)
