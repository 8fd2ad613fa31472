"""A private SpamAssassin spamd on a unix socket: packaged rules and Bayes, and no network tests."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from benchmarks.support.filters import path_lines, run
from tests.support.rig import open_folder, program, running, wait_for

_PLUGIN_LISTS = Path("/etc/spamassassin")
_CONFIG = """
bayes_path {home}/bayes
bayes_auto_learn 0
bayes_min_ham_num 1
bayes_min_spam_num 1
dns_available no
report_safe 0
"""


@contextmanager
def spamassassin_spamd(training):
    """Yields the path of its socket."""
    spamd, learn = program("spamd", "spamd"), program("sa-learn", "spamassassin")
    with open_folder() as home:
        for plugins in _PLUGIN_LISTS.glob("*.pre"):
            shutil.copy(plugins, home)
        (home / "local.cf").write_text(_CONFIG.format(home=home))
        private = "--local", f"--siteconfigpath={home}"
        for flag, spam in (("--spam", True), ("--ham", False)):
            (home / "list").write_text(path_lines(m for m in training if m.spam == spam))
            run(learn, *private, f"--prefspath={home}/prefs", flag, f"--folders={home}/list")
        command = [spamd, *private, "--nouser-config", f"--listen={home}/socket"]
        command += [f"--syslog={home}/log", f"--helper-home-dir={home}", *_drop_root(home)]
        with running(command, stderr=subprocess.DEVNULL):
            wait_for(lambda: _has_started(home / "log"), "SpamAssassin's spamd", seconds=600)
            yield home / "socket"


def _drop_root(home):
    """spamd never scans as root."""
    if os.geteuid():
        return []
    for path in (home, *home.iterdir()):
        shutil.chown(path, "nobody")
    return ["--username=nobody"]


def _has_started(log):
    return log.exists() and "server started" in log.read_text()
