"""Adjustments that Python has no words for. Where the C library lacks them, they do nothing."""

import contextlib
import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from glibc's malloc.h
_MMAP_BYTES = 256 << 10
_TAKEN_BY_LIBMILTER = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
_SEARCH_SECONDS = 5
_libc = ctypes.CDLL(None)


def keep_heap_small() -> None:
    """Left alone, glibc gives threads their own heaps, and keeps freed models and messages."""
    with contextlib.suppress(AttributeError):
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_BYTES)


def gather_threads() -> None:
    """Keep every other thread on the caller's core. Call it again every second or so.

    The threads take turns at Python's lock, once for each header, and passing it between cores
    costs more than the scoring. The caller stays free to move, so the rest follow it off a core
    that has become busy, and stay within the cores that the operator allows.
    """
    with contextlib.suppress(AttributeError):
        core = _libc.sched_getcpu()
        for thread in _threads() - {threading.get_native_id()}:
            with contextlib.suppress(OSError, ValueError):  # it has ended, or a sandbox forbids it
                os.sched_setaffinity(thread, {core})


def without_signal_thread(start_libmilter: Callable[[], None]) -> None:
    """Start libmilter, and put to sleep the thread in which it waits for signals.

    That thread stops the milter at a SIGHUP. Linux prefers the main thread for a signal, but not
    while another signal is on its way there, so two SIGHUPs close together can reach libmilter.
    """
    earlier = _threads()
    # New threads inherit the mask, so the only one open to SIGHUP will be the one in sigwait().
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TAKEN_BY_LIBMILTER)
    try:
        start_libmilter()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if not earlier or not hasattr(_libc, "tgkill"):
        return
    deadline = time.monotonic() + _SEARCH_SECONDS
    while time.monotonic() < deadline:
        for thread in filter(_hears_hangup, _threads() - earlier):
            _libc.signal(int(signal.SIGRTMIN), _libc.pause)  # a handler that never returns
            _libc.tgkill(os.getpid(), thread, int(signal.SIGRTMIN))
            return
        time.sleep(0.002)


def _threads() -> set[int]:
    try:
        return set(map(int, os.listdir("/proc/self/task")))
    except OSError:
        return set()


def _hears_hangup(thread: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/status", "rb") as status:
        for line in status:
            if line.startswith(b"SigBlk:"):
                return not int(line.split()[1], 16) & (1 << (signal.SIGHUP - 1))
    return False
