"""Moves over IMAP reach the drop box, through real Dovecot and the shipped files."""

import pytest

from arcfilter.state.corrections import pending_corrections, read_correction, remove_corrections
from arcfilter.stores.identity import fingerprint
from tests.support import invented
from tests.support.dovecot import USER, dovecot


@pytest.fixture(scope="module")
def server():
    with dovecot() as running:
        yield running


@pytest.fixture
def imap(server):
    with server.login() as client:
        yield client


def take_corrections(server):
    paths = pending_corrections(server.state_dir)
    found = [read_correction(path) for path in paths]
    remove_corrections(server.state_dir, paths)
    assert "Error" not in server.log.read_text(), server.log.read_text()
    return [(one.label, one.user, fingerprint(one.raw)) for one in found]


def move(server, imap, raw, source, target):
    """Returns the corrections that the move alone caused."""
    imap.create(f'"{target}"')
    imap.append(source, None, None, raw)
    take_corrections(server)
    imap.select(source)
    assert imap.uid("MOVE", "*", f'"{target}"')[0] == "OK"
    return take_corrections(server)


def test_move_into_junk_is_recorded_as_spam(server, imap):
    raw = invented.spam(1)
    assert move(server, imap, raw, "INBOX", "Junk") == [("spam", USER, fingerprint(raw))]


def test_append_to_junk_is_recorded_as_spam(server, imap):
    imap.append("Junk", None, None, invented.spam(2))
    assert take_corrections(server) == [("spam", USER, fingerprint(invented.spam(2)))]


@pytest.mark.parametrize("target", ["INBOX", "Lists.choir", "--spam; $(x)"])
def test_move_out_of_junk_is_recorded_as_ham(server, imap, target):
    raw = invented.ham(3)
    assert move(server, imap, raw, "Junk", target) == [("ham", USER, fingerprint(raw))]


@pytest.mark.parametrize(
    "target", ["Trash", "Deleted Items", "Gel&APY-schte Elemente", "Shredder", "Junk.old"]
)
def test_throwing_spam_away_is_not_ham(server, imap, target):
    assert move(server, imap, invented.spam(4), "Junk", target) == []


def test_move_between_kept_folders_is_no_correction(server, imap):
    assert move(server, imap, invented.ham(5), "INBOX", "Archive") == []
