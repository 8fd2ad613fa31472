import re
import shutil
import subprocess

import pytest

from tests.support.cli import ARCFILTER
from tests.support.rig import program
from tests.support.shipped import SYSTEMD

UNITS = sorted([*SYSTEMD.glob("*.service"), *SYSTEMD.glob("*.timer")])
# verify wants to find the command, so it runs where /usr/local/bin holds one.
_INSTALLED = 'mount -t tmpfs none /usr/local/bin && ln -s "$0" /usr/local/bin/ && exec "$@"'


def analyze(*arguments):
    command = [program("unshare", "util-linux"), "-m", "sh", "-c", _INSTALLED, ARCFILTER]
    command += [program("systemd-analyze", "systemd"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(params=["as shipped", "with loopback.conf"])
def daemon_unit(request, tmp_path):
    if request.param == "with loopback.conf":
        (tmp_path / "arcfilter.service.d").mkdir()
        shutil.copy(SYSTEMD / "loopback.conf", tmp_path / "arcfilter.service.d")
    return shutil.copy(SYSTEMD / "arcfilter.service", tmp_path)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_verify_has_nothing_to_say(unit):
    # It exits 0 after ignoring a misspelt setting, so its words count too.
    done = analyze("verify", unit)
    assert done.returncode == 0 and "arcfilter" not in done.stderr, done.stderr


def test_daemon_is_rated_2_or_lower(daemon_unit):
    done = analyze("security", "--offline=true", daemon_unit)
    assert "arcfilter" not in done.stderr
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", done.stdout)[1]) <= 2.0


def test_units_need_only_users_and_folders_that_we_create():
    units = "".join(unit.read_text() for unit in UNITS)
    users = re.findall(r"(?m)^u (\S+)", (SYSTEMD / "arcfilter.sysusers").read_text())
    folders = re.findall(r"(?m)^d (\S+)", (SYSTEMD / "arcfilter.tmpfiles").read_text())
    writable = " ".join(re.findall(r"(?m)^ReadWritePaths=(.*)", units)).split()
    assert set(re.findall(r"(?m)^User=(.*)", units)) == set(users)
    # A path without "-" that does not exist keeps the unit from starting.
    assert {path for path in writable if path[0] != "-"} <= set(folders)
