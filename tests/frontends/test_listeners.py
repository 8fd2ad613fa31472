import grp
import os
import socket
import stat

import pytest

from tests.support.cli import arcfilter
from tests.support.daemon import ask_spamd, daemon, tcp_socket
from tests.support.invented import spam
from tests.support.milter_client import MilterClient
from tests.support.rig import socket_folder

KINDS = pytest.mark.parametrize("kind", ["milter", "spamd"])


@pytest.fixture
def folder():
    with socket_folder() as path:
        yield path


def refusal(kind, name, *options, status=1):
    return arcfilter("serve", f"--{kind}", name, *options, status=status).stderr.decode()


def assert_answers(served):
    with MilterClient(served.milter) as client:
        assert client.send(spam()).header("X-Spam-Flag") == b"YES"
    assert b"PONG" in ask_spamd(served.spamd, b"PING SPAMC/1.5\r\n\r\n")


@pytest.mark.parametrize(
    ("config", "folder_mode", "mode", "group"),
    [
        ("", 0o755, 0o666, "root"),
        ("", 0o2755, 0o660, "postfix"),
        ('socket_group = "postfix"', 0o755, 0o660, "postfix"),
        ('socket_mode = "0600"', 0o755, 0o600, "root"),
    ],
)
def test_sockets_get_their_mode_and_group_whatever_the_umask(
    model_path, folder, config, folder_mode, mode, group
):
    os.chown(folder, -1, grp.getgrnam("postfix").gr_gid)
    folder.chmod(folder_mode)
    names = {kind: f"unix:{folder / kind}" for kind in ("milter", "spamd")}
    with daemon(model_path, f"[serve]\n{config}", **names, umask=0o027):
        for kind in names:
            assert stat.S_IMODE((folder / kind).stat().st_mode) == mode
            assert (folder / kind).group() == group
    assert not list(folder.iterdir())


@pytest.mark.parametrize("name", [lambda: True, tcp_socket], ids=["unix", "tcp"])
def test_a_second_daemon_refuses_a_live_socket_and_leaves_it_working(model_path, name):
    with daemon(model_path, milter=name(), spamd=name()) as served:
        for kind in ("milter", "spamd"):
            assert "listening there" in refusal(kind, getattr(served, kind))
        assert_answers(served)


def test_a_killed_daemon_does_not_block_the_next(model_path, folder):
    names = {kind: f"unix:{folder / kind}" for kind in ("milter", "spamd")}
    with daemon(model_path, **names) as served:
        served.process.kill()
    assert (folder / "milter").is_socket()
    with daemon(model_path, **names) as served:
        assert_answers(served)


@KINDS
def test_another_programs_socket_is_left_alone(kind, folder):
    with socket.create_server(str(folder / "s"), family=socket.AF_UNIX):
        assert "another process is listening" in refusal(kind, f"unix:{folder / 's'}")
    assert [path.name for path in folder.iterdir()] == ["s"]


@KINDS
def test_a_file_in_the_way_is_named_and_kept(kind, folder):
    (folder / "s").write_text("precious")
    assert "that is not a socket" in refusal(kind, f"unix:{folder / 's'}")
    assert (folder / "s").read_text() == "precious"


@KINDS
def test_a_missing_folder_is_explained(kind, folder):
    assert "create its folder" in refusal(kind, f"unix:{folder}/absent/s")


def test_an_unknown_group_is_a_config_error(folder):
    (folder / "c.toml").write_text('[serve]\nsocket_group = "no-such-group"\n')
    text = refusal("spamd", f"unix:{folder}/s", "--config", folder / "c.toml", status=2)
    assert "no such group" in text


def test_there_must_be_something_to_serve_and_a_socket_for_each(folder):
    name = f"unix:{folder}/s"
    assert "nothing to serve" in refusal("metrics", name, status=2)
    assert "cannot share" in refusal("milter", name, "--spamd", name, status=2)
