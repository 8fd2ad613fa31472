import pytest

from arcfilter.api import ArcfilterError, Filter
from tests.support import invented
from tests.support.cli import arcfilter


def test_the_api_gives_what_the_command_gives(model_path):
    spam_filter, raw = Filter(model_path), invented.spam()
    assert spam_filter.tag(raw) == arcfilter("--stdin", "--model", model_path, stdin=raw).stdout
    spam, ham = spam_filter.classify(raw), spam_filter.classify(invented.ham())
    assert spam.spam and not ham.spam
    assert spam.score > ham.score and spam.probability > 0.5 > ham.probability


@pytest.mark.parametrize("what", ["model", "config"])
def test_a_missing_file_is_our_error(tmp_path, what):
    with pytest.raises(ArcfilterError, match="absent"):
        Filter(**{what: tmp_path / "absent"})


def test_any_kind_of_bytes_will_do_but_text_is_refused(model_path):
    spam_filter, raw = Filter(model_path), invented.spam()
    for use in (spam_filter.classify, spam_filter.tag):
        assert use(raw) == use(bytearray(raw)) == use(memoryview(raw))
        with pytest.raises(TypeError, match="must be bytes, not str"):
            use(raw.decode())
