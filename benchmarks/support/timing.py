"""Time rivals turn by turn, so that a change in the machine's speed touches all of them alike."""

import os
import statistics
import sys
import tempfile
import time
from typing import NamedTuple


class Comparison(NamedTuple):
    """`ours` and `theirs` hold one figure for each round. The target is for their ratio."""

    what: str
    ours: list
    peer: str
    theirs: list
    unit: str
    least: float | None = None
    most: float | None = None
    flaw: str = ""  # why the ratio proves nothing

    def cells(self, targets):
        ratios = [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        ratio = statistics.median(ratios)
        within = ratio >= self.least if self.least else ratio <= self.most
        return (
            self.what,
            self.peer,
            *(_figure(statistics.median(side), self.unit) for side in (self.ours, self.theirs)),
            f"{ratio:.3g} ({min(ratios):.3g} to {max(ratios):.3g})",
            f"≥ {self.least:g}" if self.least else f"≤ {self.most:g}",
            targets.check(within and not self.flaw) + (f" ({self.flaw})" if self.flaw else ""),
        )


def interleave(rivals, rounds, inputs=(None,)):
    """Each rival takes an input and returns seconds. Returns them by rival, round and input.

    A first round warms the caches and is thrown away. Rivals take turns to go first.
    """
    seconds = [[[] for _ in range(rounds + 1)] for _ in rivals]
    for number in range(rounds + 1):
        for turn, given in enumerate(inputs, number):
            for step in range(len(rivals)):
                rival = (turn + step) % len(rivals)
                seconds[rival][number].append(rivals[rival](given))
    return [by_round[1:] for by_round in seconds]


def by_round(seconds, figure):
    """Turn each round's list of seconds into one figure, for each rival."""
    return [list(map(figure, rival)) for rival in seconds]


def time_process(command, stdin=os.devnull, statuses=(0,), expect=b"", times=1):
    """Wall seconds from start to exit. Its output must hold `expect` at least that many times.

    It is started by posix_spawn, as subprocess would add its own time to both sides of a ratio.
    """
    command = list(map(str, command))
    with open(stdin, "rb") as source, tempfile.TemporaryFile() as output:
        files = (source, output, output)
        actions = [(os.POSIX_SPAWN_DUP2, file.fileno(), to) for to, file in enumerate(files)]
        environment = dict(os.environb)
        started = time.perf_counter()
        pid = os.posix_spawn(command[0], command, environment, file_actions=actions)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read()
    if status not in statuses or printed.count(expect) < times:
        sys.exit(f"{' '.join(command)} failed on {stdin} (status {status}): {printed[:1000]!r}")
    return seconds


def _figure(value, unit):
    return f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"
