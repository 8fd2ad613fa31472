import os
import stat
from pathlib import Path

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arcfilter.errors import StateError
from arcfilter.state import corrections
from arcfilter.state.corrections import (
    Correction,
    DamagedCorrectionError,
    pending_corrections,
    read_correction,
    record_correction,
    remove_corrections,
)

FROZEN = Path(__file__).parents[1] / "frozen" / "correction-1.msgpack"


def rewritten(tmp_path, **changes):
    path = tmp_path / "changed.msgpack"
    path.write_bytes(msgpack.packb(msgpack.unpackb(FROZEN.read_bytes()) | changes))
    return str(path)


@pytest.mark.parametrize("as_root", [False, True])
def test_corrections_come_back_whole_and_in_order(tmp_path, monkeypatch, as_root):
    if not as_root:
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
    given = [(b"\0\xff\r\n" * n, label) for n, label in enumerate(["spam", "ham", "forget"] * 3)]
    for raw, label in given:
        record_correction(tmp_path / "state", raw, label, user="ann")
    paths = pending_corrections(tmp_path / "state")
    assert [(one.raw, one.label) for one in map(read_correction, paths)] == given
    assert not any(stat.S_IMODE(os.stat(path).st_mode) & 0o027 for path in paths)


def test_frozen_correction_opens_whole():
    raw = b"From: prize@example.net\nSubject: You have won\n\nClaim it now.\n"
    assert read_correction(str(FROZEN)) == Correction(raw, "spam", "ann", "learn", 1_700_000_000.0)


def test_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    with pytest.raises(StateError, match="upgrade arcfilter") as raised:
        read_correction(rewritten(tmp_path, format=2))
    assert not isinstance(raised.value, DamagedCorrectionError)


@pytest.mark.parametrize(
    "change", [{"label": "eggs"}, {"time": float("nan")}, {"message": b"x"}, {"magic": 1}]
)
def test_bad_field_is_damage(tmp_path, change):
    with pytest.raises(DamagedCorrectionError):
        read_correction(rewritten(tmp_path, **change))


@given(data=st.binary(max_size=60))
def test_arbitrary_bytes_are_damage(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "arbitrary.msgpack"
    path.write_bytes(data)
    with pytest.raises(DamagedCorrectionError):
        read_correction(str(path))


def test_links_and_pipes_are_not_opened(tmp_path):
    (tmp_path / "link").symlink_to(FROZEN)
    os.mkfifo(tmp_path / "pipe")
    for name in ("link", "pipe"):
        with pytest.raises(DamagedCorrectionError):
            read_correction(str(tmp_path / name))


def test_message_past_the_limit_is_refused_both_ways(tmp_path, monkeypatch):
    monkeypatch.setattr(corrections, "MAX_CORRECTION_BYTES", 55)
    with pytest.raises(StateError, match="cannot be learned"):
        record_correction(tmp_path, b"x" * 56, "spam")
    with pytest.raises(DamagedCorrectionError):
        read_correction(str(FROZEN))


def test_unwritable_state_dir_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StateError, match="cannot record the correction"):
        record_correction(tmp_path / "file", b"mail", "spam")


def test_removal_spares_later_corrections_and_files_being_written(tmp_path):
    record_correction(tmp_path, b"first", "spam")
    taken = pending_corrections(tmp_path)
    record_correction(tmp_path, b"second", "spam")
    writing, abandoned = tmp_path / "corrections/a.tmp", tmp_path / "corrections/b.tmp"
    writing.touch()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    remove_corrections(tmp_path, taken)
    assert [read_correction(path).raw for path in pending_corrections(tmp_path)] == [b"second"]
    assert (writing.exists(), abandoned.exists()) == (True, False)
