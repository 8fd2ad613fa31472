"""Count, folder by folder, the messages that were used and those that were not."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from arcfilter.errors import SourceError
from arcfilter.stores import skips
from arcfilter.stores.entry import Entry, Role

# The skips that show a fault in the store, which the operator will want to hear more of.
_FAULTS = frozenset(
    {skips.DAMAGED, skips.NOT_MAIL, skips.UNREADABLE, skips.UNSUPPORTED, skips.VANISHED}
)
_PLACES_SHOWN = 3


@dataclass
class FolderTally:
    path: str
    name: str  # empty for a path whose label the operator stated
    role: Role
    count: int = 0  # of the messages used
    skips: Counter[str] = field(default_factory=Counter)
    faults: dict[str, str] = field(default_factory=dict)  # the first of each kind, explained

    def skip(self, entry: Entry, reason: str) -> None:
        self.skips[reason] += 1
        if reason in _FAULTS and reason not in self.faults:
            self.faults[reason] = _explain(entry, reason)


def total_skips(folders: Iterable[FolderTally]) -> dict[str, int]:
    """By reason, the commonest first."""
    total: Counter[str] = Counter()
    for folder in folders:
        total.update(folder.skips)
    return dict(sorted(total.items(), key=lambda item: (-item[1], item[0])))


def describe_skips(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def refuse_unreadable_paths(folders: list[FolderTally]) -> None:
    """A path with files, none of which is readable mail, must not hide behind the other paths."""
    for top in folders:
        if top.name or top.count or top.faults.keys() <= {skips.VANISHED}:
            continue
        inside = os.path.join(top.path, "")
        tree = [each for each in folders if each.path == top.path or each.path.startswith(inside)]
        if not any(each.count or each.skips.keys() - _FAULTS for each in tree):
            raise SourceError(
                f"no mail could be read from {top.path} ({describe_skips(total_skips(tree))}): "
                + next(iter(top.faults.values()))
            )


def why_empty(folders: list[FolderTally], role: Role) -> str:
    """Explain that there is no mail of one class."""
    folders = [folder for folder in folders if folder.role is role]
    if not folders:
        return (
            f"no {role} to learn from: no folder holds {role}; add --{role} PATH, "
            f"or name the folder in the config, under [folders] {role}"
        )
    places = ", ".join(folder.path for folder in folders[:_PLACES_SHOWN])
    if len(folders) > _PLACES_SHOWN:
        places += f" and {len(folders) - _PLACES_SHOWN} more"
    skipped = describe_skips(total_skips(folders))
    found = f"skipped: {skipped}" if skipped else "no messages"
    return f"no {role} to learn from in {places} ({found}); put some there, or add --{role} PATH"


def _explain(entry: Entry, reason: str) -> str:
    """Workers send back the reason alone, so one message of each kind is tried again here."""
    if reason == skips.NOT_MAIL:
        return f"{entry.name} is in no known format; keep only mail there"
    try:
        entry.read()
    except skips.SkippedError as error:
        return str(error)
    return entry.name
