"""Publish a file so that a reader, or a crash, sees all of the old one or all of the new."""

import errno
import os
import stat

_MOST_LINKS = 40  # as in Linux


def write_atomically(path: str | os.PathLike[str], data: bytes, mode: int = 0o640) -> None:
    """Write beside `path`, sync, rename and sync the folder. Raises OSError.

    A file that is replaced hands its mode and owner on, so whoever could read it still can.
    """
    target = follow_links(path)
    folder, name = os.path.split(target)
    temporary = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            _set_access(descriptor, target, mode)
            os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        if os.path.exists(temporary):
            os.unlink(temporary)
        raise
    sync_folder(folder)


def follow_links(path: str | os.PathLike[str]) -> str:
    """The file that writing to `path` replaces: a link of our own or of root's is kept.

    Another user's link is itself replaced, or whoever can write to the folder could have root
    overwrite any file. Raises OSError for a loop.
    """
    target = os.fspath(path)
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(target))
        target = os.path.join(folder, os.path.basename(target))
        if not os.path.islink(target) or os.lstat(target).st_uid not in (0, os.geteuid()):
            return target
        target = os.path.join(folder, os.readlink(target))
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), os.fspath(path))


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Make the creation, renaming or removal of a file in `folder` survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _set_access(descriptor: int, target: str, mode: int) -> None:
    try:
        old = os.stat(target)
    except FileNotFoundError:
        os.fchmod(descriptor, mode)
        return
    if not stat.S_ISREG(old.st_mode):
        # As root, the rename would happily replace /dev/null or a live socket.
        raise OSError(0, "it is not a regular file", target)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    try:
        os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    except PermissionError:
        pass  # not our group: the folder's set-gid bit or our own group has to do
