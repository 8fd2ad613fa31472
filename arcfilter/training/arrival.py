"""Put messages in arrival order, in such a way that copying the mail changes nothing.

A copy, an export or a restore stamps files in whatever order it happens to write them. So times
are believed only beyond SAME_TIME_SECONDS; within that span the order is by fingerprint, and the
same mail gives the same model from any kind of store.
"""

from collections.abc import Sequence

from arcfilter.stores.entry import Entry

SAME_TIME_SECONDS = 1024


def earliest_time(*times: float | None) -> float | None:
    """Copying resets a file's time and syncing renames it, but neither makes mail look older."""
    return min((time for time in times if time is not None), default=None)


def time_of(entry: Entry) -> float | None:
    return earliest_time(entry.arrival, entry.named_time)


def arrival_order(times: Sequence[float | None], fingerprints: Sequence[bytes]) -> list[int]:
    """Row numbers. Rows without a time, as those of an index, come first and keep their order."""
    keys = []
    start = None
    for time, row in sorted((time, row) for row, time in enumerate(times) if time is not None):
        # Spans start at a message, not on the clock, so that shifting every time has no effect.
        if start is None or time >= start + SAME_TIME_SECONDS:
            start = time
        keys.append((start, fingerprints[row], row))
    untimed = [row for row, time in enumerate(times) if time is None]
    return untimed + [row for _, _, row in sorted(keys)]


def is_undated(times: Sequence[float | None]) -> bool:
    """Whether most rows share one span, so that their order says nothing of their arrival."""
    known = sorted(time for time in times if time is not None)
    later = known[len(times) // 2 :]
    return any(last - first < SAME_TIME_SECONDS for first, last in zip(known, later, strict=False))
