"""Know which messages have begun and not ended, so that a stop can wait for them."""

import time
from collections.abc import Callable

from arcfilter.frontends.log import log

DRAIN_SECONDS = 20
# A message ends here a moment before libmilter has written its reply, and begins here a moment
# after the MTA has announced it.
_MOMENT_SECONDS = 0.15
# On a busy server new messages keep coming, so those are waited for only briefly.
_LATECOMER_SECONDS = 1


class InFlight:
    """Each operation on a set is atomic, so no message pays for a lock."""

    def __init__(self) -> None:
        self._messages: set[object] = set()

    def begin(self, message: object) -> None:
        self._messages.add(message)

    def end(self, message: object) -> None:
        self._messages.discard(message)

    def drain(self, seconds: float = DRAIN_SECONDS) -> int:
        """Wait for the messages that have begun. Returns how many remain unfinished."""
        time.sleep(_MOMENT_SECONDS)
        if begun := self._messages.copy():
            log(f"stopping: waiting for {len(begun)} in flight, for up to {seconds:g} s")
            _wait(lambda: begun.isdisjoint(self._messages.copy()), seconds)
            _wait(lambda: not self._messages, _LATECOMER_SECONDS)
            time.sleep(_MOMENT_SECONDS)
        return len(self._messages)


def _wait(done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(0.01)
