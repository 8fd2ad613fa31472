"""List messages that are to be scored: all of them, in input order, and as they were stored.

Nothing is dropped for its flags or as a copy, and no wrapper is opened. Each item has `.name` and
`.read()`, which raises SkippedError, and can be sent to a worker.
"""

import os
from collections.abc import Iterable, Iterator

from arcfilter.stores.index import read_index
from arcfilter.stores.stored import MessageFile, Stored
from arcfilter.stores.walk import find_places


def list_messages(paths: Iterable[str]) -> Iterator[Stored]:
    """Each path is anything that --ham takes."""
    for path in paths:
        if os.path.isfile(path) and not os.path.getsize(path):
            yield MessageFile(path)  # any bytes get a verdict, and so do none
            continue
        for place in find_places(path, whole_account=False):
            yield from (found.stored for found in place.messages())


def list_index(index: str) -> Iterator[Stored]:
    return (MessageFile(line.path) for line in read_index(index))
