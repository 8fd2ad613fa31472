import re
import shlex
import subprocess
from pathlib import Path

import pytest

from arcfilter.commands.dispatch import build_parser
from bin.build_reference import DOCS, PAGES, commands
from tests.support.cli import arcfilter

README = DOCS.parent / "README.md"
COMMANDS = list(commands(build_parser(), "arcfilter"))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_reference_is_in_step_with_the_code(path):
    assert path.read_text(encoding="utf-8") == PAGES[path](), "run bin/build_reference.py"


def test_the_man_page_renders_without_warnings():
    done = subprocess.run(["man", "--warnings", "-l", DOCS / "arcfilter.1"], capture_output=True)
    assert b"arcfilter retrain" in done.stdout and b"warning" not in done.stderr


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_each_command_has_help_with_an_example_that_parses(command):
    shown = arcfilter(*command.name.split()[1:], "--help").stdout.decode()
    assert "--config FILE" in shown and "example:\n  " in shown
    calls = re.findall(r"arcfilter ([^<>|#\n]*)", command.example.replace("\\\n", ""))
    assert calls and all(build_parser().parse_args(shlex.split(call)) for call in calls)


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in (README, *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert Path(page.parent, target).exists(), f"{page.name} links to {target}"
    assert [p.name for p in DOCS.glob("*.md") if f"(docs/{p.name})" not in README.read_text()] == []
