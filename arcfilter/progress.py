"""Show progress on stderr: a bar on a terminal, and nothing in a log or a pipe."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def with_progress(
    items: Iterable[Item], what: str, total: int | None = None, unit: str = "it"
) -> Iterator[Item]:
    if not sys.stderr.isatty():
        return iter(items)
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its monitor is a thread, and workers are forked
    return iter(tqdm(items, what, total, leave=False, unit=f" {unit}"))
