"""Stores that the real Dovecot has written, by doveadm alone: no server runs."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from arcfilter.errors import SourceError
from tests.support.stores import SEPARATOR, account, fates, load, mail

AWKWARD = "Hello.\n\n" + SEPARATOR.decode() + "Subject: quoted\n\nFrom here on\n"
FOLDERS = {
    "INBOX": "ham",
    "Lists/choir": "ham",
    "Courrier indésirable": "spam",
    "迷惑メール": "spam",
    "Gelöschte Elemente": "trash",
    "Entwürfe": "draft",
}


@pytest.fixture
def home():
    """Not under tmp_path, which Dovecot cannot enter once it has given up root."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o777)
        yield Path(path)


def fill_store(home, location, compression=""):
    program = shutil.which("doveadm") or pytest.fail("needs doveadm: install dovecot-core")
    owner = "mail_uid = 65534\nmail_gid = 65534\n" if os.geteuid() == 0 else ""
    (home / "dovecot.conf").write_text(
        f"base_dir = {home}/run\nstate_dir = {home}/run\nlog_path = /dev/stderr\nssl = no\n"
        f"stats_writer_socket_path =\nfirst_valid_uid = 1\n{owner}mail_location = {location}\n"
        "namespace {\n inbox = yes\n separator = /\n}\n"
        f"mail_plugins = zlib\nplugin {{\n zlib_save = {compression}\n}}\n"
    )

    def doveadm(*arguments, stdin=b""):
        command = [program, "-c", home / "dovecot.conf", *arguments]
        subprocess.run(command, input=stdin, env={"USER": "reader", "HOME": home}, check=True)

    doveadm("mailbox", "create", *list(FOLDERS)[1:], "Empty")
    for name in FOLDERS:
        doveadm("save", "-m", name, stdin=mail(name, AWKWARD))
    for subject, flags in (("deleted", r"\Deleted \Seen"), ("marked as junk", "$Forwarded $Junk")):
        doveadm("save", "-m", "INBOX", stdin=mail(subject))
        doveadm("flags", "add", flags, "mailbox", "INBOX", "subject", subject)
    return home / "mail"


@pytest.mark.parametrize(
    ("location", "compression"),
    [
        ("maildir:~/mail", "zstd"),
        ("maildir:~/mail:UTF-8", "gz"),
        ("maildir:~/mail:LAYOUT=fs", "bz2"),
        ("maildir:~/mail:LAYOUT=fs:DIRNAME=mails", ""),
        ("mbox:~/mail", ""),
    ],
)
def test_each_layout_is_read_as_dovecot_meant_it(home, location, compression):
    store = fill_store(home, location, compression)
    flagged = {"deleted": "deleted", "marked as junk": "marked as junk"}
    assert fates(maildirs=store) == FOLDERS | flagged
    assert all(AWKWARD.encode() in entry.read() for entry in account(store) if not entry.skip)


def test_lz4_is_reported_and_never_learned(home):
    corpus = load(maildirs=fill_store(home, "maildir:~/mail", "lz4"))
    assert (len(corpus.dataset), corpus.skipped["unsupported format"]) == (0, 4)


@pytest.mark.parametrize("kind", ["sdbox", "mdbox"])
def test_dbox_is_refused_by_name(home, kind):
    store = fill_store(home, f"{kind}:~/mail")
    for option in ("maildirs", "ham"):
        with pytest.raises(SourceError, match=r"dbox.*doveadm backup"):
            load(**{option: store})
