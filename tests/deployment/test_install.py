"""etc/install.sh, run where its changes to /etc and /var vanish with the test.

The users, folders, modes and postconf are real. pip and systemctl only record their calls.
"""

import subprocess
import sys
import tomllib

import pytest

from arcfilter.model_file import STARTER_PATH
from tests.support.cli import ARCFILTER
from tests.support.rig import open_folder, program, running
from tests.support.shipped import ETC, SYSTEMD

OURS = "{ unix:arcfilter/milter.sock, default_action=accept, content_timeout=60s }"
STATE = "/var/lib/arcfilter"
_HOST = """\
mount -t tmpfs none {scratch}
for top in /etc /var /opt /usr/local; do
    mkdir -p {scratch}$top && cd {scratch}$top && mkdir -m 755 upper work
    mount -t overlay none -o lowerdir=$top,upperdir=$PWD/upper,workdir=$PWD/work $top
done
mount -t tmpfs -o mode=755 none /run
rm -rf /etc/arcfilter /opt/arcfilter {state} /var/spool/postfix/arcfilter /var/spool/postfix/pid/*
cp /usr/share/postfix/master.cf.dist /etc/postfix/master.cf
echo 'compatibility_level = 3.6' > /etc/postfix/main.cf
mkdir -p /opt/arcfilter/bin && cd /opt/arcfilter/bin
printf '#!/bin/sh\\nexec {python} "$@"\\n' > python
printf '#!/bin/sh\\necho "$(basename $0) $*" >> /run/calls\\n' | tee pip > systemctl
# Postfix's programs wait until a changed main.cf is a second old.
printf '#!/bin/sh\\ntouch -d -1min /etc/postfix/*.cf\\nexec {postconf} "$@"\\n' > postconf
chmod +x *
ln -s {arcfilter} arcfilter
useradd --system --no-create-home arcfilter-test-mail
echo ready
exec sleep infinity
"""


@pytest.fixture
def host():
    """A function that runs a shell command on the private host, and returns its output."""
    with open_folder() as scratch:
        script = _HOST.format(
            scratch=scratch,
            state=STATE,
            python=sys.executable,
            arcfilter=ARCFILTER,
            postconf=program("postconf", "postfix"),
        )
        command = [program("unshare", "util-linux"), "--mount", "sh", "-ec", script]
        with running(command, stdout=subprocess.PIPE) as holder, holder.stdout:
            assert holder.stdout.readline() == b"ready\n"

            def run(line):
                enter = ["nsenter", "--target", str(holder.pid), "--mount"]
                line = f"PATH=/opt/arcfilter/bin:/usr/sbin:/usr/bin:/sbin:/bin; {line}"
                done = subprocess.run([*enter, "sh", "-ec", line], capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                return done.stdout.strip()

            yield run


def install(host):
    host(f"umask 077; {ETC}/install.sh")


def test_stock_postfix_gets_the_snippet_the_starter_and_every_unit(host):
    install(host)
    assert host("postconf -h smtpd_milters non_smtpd_milters").splitlines() == [OURS, OURS]
    host(f"cmp {STARTER_PATH} {STATE}/models/live.msgpack")
    host(f"cmp {ETC}/arcfilter.toml /etc/arcfilter/arcfilter.toml")
    host(f"cmp {ETC}/../docs/arcfilter.1 /usr/local/share/man/man1/arcfilter.1")
    calls = host("cat /run/calls")
    assert "[milter]" in calls and "systemctl restart arcfilter.service" in calls
    assert all(f"--now {timer.name}" in calls for timer in SYSTEMD.glob("*.timer"))
    host("systemd-analyze verify /etc/systemd/system/arcfilter*")


def test_each_user_can_do_its_job_and_no_more(host):
    install(host)
    paths = [f"{STATE}/{name}" for name in ("quarantine", "corrections", "training", "models")]
    paths += [f"{STATE}/models/live.msgpack", "/var/spool/postfix/arcfilter"]
    paths += ["/etc/arcfilter/arcfilter.toml"]
    each = 'for p; do for m in r w; do test -$m $p && printf $m || printf -; done; printf " "; done'
    expected = {
        "arcfilter": "rw -w -- r- r- rw r-",
        "arcfilter-train": "-- rw rw rw rw -- r-",
        "postfix": "-- -- -- -- -- r- r-",
        "arcfilter-test-mail": "-- -- -- -- -- -- r-",
        "arcfilter-test-mail -G arcfilter": "-- -w -- r- r- -- r-",  # mail_access_groups
    }
    for user, rights in expected.items():
        assert host(f"runuser -u {user} -- sh -c '{each}' sh {' '.join(paths)}") == rights, user


def test_second_run_changes_nothing_that_the_operator_has(host):
    host("postconf -e 'smtpd_milters = inet:localhost:8891' 'non_smtpd_milters = $smtpd_milters'")
    before = host("cat /etc/postfix/main.cf")
    install(host)
    lists = host("postconf -h smtpd_milters non_smtpd_milters").splitlines()
    assert lists == [f"inet:localhost:8891, {OURS}", "$smtpd_milters"]
    kept = f"/etc/arcfilter/arcfilter.toml {STATE}/models/live.msgpack {STATE}/quarantine/x"
    host(f"for file in {kept}; do echo '# mine' >> $file; done")
    digests = host(f"md5sum {kept} /etc/postfix/main.cf")
    install(host)
    assert host(f"md5sum {kept} /etc/postfix/main.cf") == digests
    assert host("cat /etc/postfix/main.cf.before-arcfilter") == before


def test_milter_is_not_called_twice_when_the_lists_refer_the_other_way(host):
    host("postconf -e 'smtpd_milters = $non_smtpd_milters'")
    install(host)
    assert host("postconf -xh smtpd_milters non_smtpd_milters").splitlines() == [OURS, OURS]


@pytest.mark.parametrize(
    ("exim", "serve"),
    [
        (True, {"spamd": "unix:/run/arcfilter/spamd.sock"}),
        (False, {"milter": "unix:/run/arcfilter/milter.sock", "socket_mode": "0660"}),
    ],
)
def test_without_postfix_it_sets_up_the_socket_of_the_other_snippets(host, exim, serve):
    host("cd /opt/arcfilter/bin; rm postconf; ln -s /bin/true " + ("exim4" if exim else "other"))
    host("mkdir /run/sbin; cp -P $(which runuser) /run/sbin; mount --bind /run/sbin /usr/sbin")
    install(host)
    assert tomllib.loads(host("cat /etc/arcfilter/arcfilter.toml"))["serve"] == serve
    host("test ! -e /var/spool/postfix/arcfilter")
