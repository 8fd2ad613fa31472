"""Run arcfilter as a user would."""

import os
import subprocess
import sys

ARCFILTER = os.path.join(os.path.dirname(sys.executable), "arcfilter")


def arcfilter(*arguments, stdin=b"", status=0, **options):
    """Returns the finished process, with its output as bytes; `status=None` accepts any."""
    command = [ARCFILTER, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, **options)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    assert status is None or done.returncode == status, done.stderr.decode()
    return done
