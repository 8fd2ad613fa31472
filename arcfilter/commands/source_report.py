"""Tell the operator which mail was read, and what was left out and why."""

from arcfilter.printable import printable
from arcfilter.stores import skips
from arcfilter.stores.entry import Role
from arcfilter.training.corpus import Corpus, FolderTally, describe_skips

_CONFLICTS_SHOWN = 10


def describe_corpus(corpus: Corpus, folders: bool) -> list[str]:
    """With `folders`, a table of them comes first, and every conflict is shown."""
    lines = [*_folder_table(corpus.folders), ""] if folders else []
    spam = int(corpus.dataset.spam.sum())
    skipped = sum(corpus.skipped.values())
    lines.append(
        f"Read {len(corpus.dataset) + skipped:,} messages: "
        f"{len(corpus.dataset) - spam:,} ham, {spam:,} spam, {skipped:,} skipped."
    )
    if skipped:
        lines.append(f"Skipped: {describe_skips(corpus.skipped)}.")
    lines += _conflicts(corpus, len(corpus.conflicts) if folders else _CONFLICTS_SHOWN)
    lines += [advice for folder in corpus.folders for advice in _advice(folder)]
    return [printable(line) for line in lines]


def _folder_table(folders: list[FolderTally]) -> list[str]:
    lines = [f"{'role':8}{'used':>8}  folder"]
    for folder in folders:
        place = f"{folder.name} ({folder.path})" if folder.name else folder.path
        skipped = f"; skipped: {describe_skips(folder.skips)}" if folder.skips else ""
        lines.append(f"{folder.role:8}{folder.count:8,}  {place}{skipped}")
    return lines


def _conflicts(corpus: Corpus, most: int) -> list[str]:
    lines = [
        f"Left out, as both ham and spam: {conflict.ham} and {conflict.spam}"
        for conflict in corpus.conflicts[:most]
    ]
    if more := len(corpus.conflicts) - len(lines):
        lines.append(f"... and {more:,} more, which `train --dry-run` lists.")
    return lines


def _advice(folder: FolderTally) -> list[str]:
    """For the skips that an operator would want to mend."""
    lines = []
    if folder.role is Role.UNCLEAR and folder.skips:
        lines.append(
            f"{folder.path} is named like junk, but filed with good mail, so it was left out; "
            "give it to --spam or --ham, or name it in the config, under [folders]."
        )
    if count := folder.skips[skips.UNSUPPORTED]:
        lines.append(
            f"{folder.path} has {count:,} in an unsupported format, such as lz4 or encrypted; "
            "`arcfilter classify` on it names each."
        )
    if count := folder.skips[skips.UNREADABLE]:
        lines.append(f"{folder.path} has {count:,} unreadable; check the files' permissions.")
    return lines
