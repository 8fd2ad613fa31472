"""Find out what another user may do to a file, by trying as that user.

Reading mode bits would miss ACLs, read-only mounts and the folders on the way.
"""

import os
import pwd
import subprocess
from dataclasses import dataclass

_OPERATORS = {"r": "-r", "w": "-w", "x": "-x"}


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    groups: tuple[int, ...]  # the primary one first

    def cannot(self, modes: str, path: str, inside: str = "/") -> bool:
        """Is any of `modes` ("r", "w", "x") denied? A relative `path` starts at `inside`.

        Only root can try on another's behalf; anyone else gets False.
        """
        if os.geteuid() not in (0, self.uid):
            return False
        return not all(self._passes(_OPERATORS[mode], path, inside) for mode in modes)

    def _passes(self, operator: str, path: str, inside: str) -> bool:
        # The child enters `inside` before it gives up root, as a chrooted server does.
        command = ["/bin/sh", "-c", 'test "$0" "$1"', operator, path]
        if os.geteuid() != 0:
            return subprocess.call(command, cwd=inside) == 0
        status = subprocess.call(
            command, cwd=inside, user=self.uid, group=self.groups[0], extra_groups=self.groups
        )
        return status == 0


def account_named(name: str) -> Account | None:
    try:
        return _account(pwd.getpwnam(name))
    except KeyError:
        return None


def owner_of(path: str) -> Account | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    try:
        return _account(pwd.getpwuid(status.st_uid))
    except KeyError:
        return Account(str(status.st_uid), status.st_uid, (status.st_gid,))


def _account(user: pwd.struct_passwd) -> Account:
    groups = dict.fromkeys((user.pw_gid, *os.getgrouplist(user.pw_name, user.pw_gid)))
    return Account(user.pw_name, user.pw_uid, tuple(groups))
