"""Train on generated mail at two sizes, and compare the times and the peak memory.

    python -m benchmarks.scale [--messages 300000]

The smaller run has a tenth of the messages. Exits 1 if the time grows over 12-fold or the memory
passes 3 GB. The default size needs 2.2 GB of room in the temporary folder.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.support.generated import write_mail
from benchmarks.support.tables import note, print_table
from tests.support.cli import ARCFILTER

MAX_GROWTH = 12
MAX_BYTES = 3e9
SAMPLE_SECONDS = 0.1
# Reading PSS walks the page tables. Samples of a large run are spaced out, or they would slow it.
SAMPLING_SHARE_OF_A_CORE = 0.04
POLL_SECONDS = 0.01


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    tree_bytes: int  # sampled
    process_bytes: int  # the kernel's record of the largest process, which misses no short peak


def tree_pss(pid):
    """Summed PSS counts a page once, however many forked workers share it."""
    root, total = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):  # workers come and go
            total += process.memory_full_info().pss
    return total


def watch(process):
    started = due = time.monotonic()
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        time.sleep(POLL_SECONDS)
        if time.monotonic() > due:
            before = time.process_time()
            peak = max(peak, tree_pss(process.pid))
            pause = (time.process_time() - before) / SAMPLING_SHARE_OF_A_CORE
            due = time.monotonic() + max(pause, SAMPLE_SECONDS)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.monotonic() - started, cpu, peak, 1024 * usage.ru_maxrss)


def train(folder, mail, options):
    """The cost, and the size of the model."""
    note(f"training on {len(mail):,} messages")
    (folder / "index").write_text("".join(line for line, _ in mail))
    command = [ARCFILTER, "train", "--index", "index", "--model", "model", "--json", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        cost = watch(process)
        if process.returncode:
            sys.exit(f"arcfilter train ended with status {process.returncode}")
        summary = json.load(process.stdout)
    if summary["ham"] + summary["spam"] != len(mail):
        sys.exit(f"not every message was learned: {summary['skipped']}")
    return cost, summary["bytes"]


def describe(mail, cost, model_bytes):
    return (
        f"{len(mail):,}",
        f"{sum(size for _, size in mail) / len(mail) / 1e3:.1f}",
        f"{cost.seconds:.1f}",
        f"{cost.cpu_seconds:.1f}",
        f"{cost.tree_bytes / 1e9:.2f}",
        f"{cost.process_bytes / 1e9:.2f}",
        f"{model_bytes / 1e6:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=300_000, help="in the larger run")
    parser.add_argument("--jobs", help="passed to arcfilter train")
    args = parser.parse_args()
    options = ["--jobs", args.jobs] if args.jobs else []
    with tempfile.TemporaryDirectory() as name:
        note(f"generating {args.messages:,} messages")
        mail = write_mail(Path(name), args.messages)
        os.sync()  # or the writing would go on during the first run
        runs = [(part, *train(Path(name), part, options)) for part in (mail[::10], mail)]
    headings = ("messages", "mean KB", "seconds", "CPU seconds", "peak GB, all processes")
    headings += ("peak GB, largest process", "model MB")
    print_table(headings, [describe(*run) for run in runs], labels=0)
    small, large = (cost for _, cost, _ in runs)
    growth, peak = large.seconds / small.seconds, max(large.tree_bytes, large.process_bytes)
    print(f"Time grows {growth:.1f}-fold (target: at most {MAX_GROWTH}), ", end="")
    print(f"and CPU time {large.cpu_seconds / small.cpu_seconds:.1f}-fold.")
    print(f"Peak memory is {peak / 1e9:.2f} GB (target: at most {MAX_BYTES / 1e9:g}).")
    return int(growth > MAX_GROWTH or peak > MAX_BYTES)


if __name__ == "__main__":
    sys.exit(main())
