"""The small messages in cases/, each of which stands for a fault reported against other tools."""

import json
import re

import pytest

from arcfilter.mail.message import read_message, visible_text
from tests.support.cli import arcfilter
from tests.support.reading import cases
from tests.support.verdicts import without_verdicts

each_case = pytest.mark.parametrize("case", cases(), ids=lambda case: case["file"])


def assert_read(text, case):
    assert [word for word in case["must_see"] if word not in text] == [], case["why"]
    assert set(re.findall(r"\w+", text)).isdisjoint(case["must_not_see"]), case["why"]


@each_case
def test_reader_sees_what_a_person_sees(case):
    assert_read(visible_text(read_message(case["raw"])), case)


@each_case
def test_explain_shows_it_and_stdin_passes_it_through(case, model_path):
    explained = arcfilter("explain", "--json", "--model", model_path, stdin=case["raw"])
    assert_read(json.loads(explained.stdout)["text"], case)
    tagged = arcfilter("--stdin", "--model", model_path, stdin=case["raw"]).stdout
    assert b"X-Arcfilter: " in tagged
    assert without_verdicts(tagged) == without_verdicts(case["raw"])
