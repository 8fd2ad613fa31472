"""The kernel's HTML scanner gives what its twin gives."""

import ctypes

from arcfilter.kernel._native import scan_html
from arcfilter.mail import html_twin
from arcfilter.mail.css import Budget, Styles, read_sheets
from arcfilter.mail.entities import ENTITIES
from arcfilter.mail.html_elements import ATTRIBUTES, TAGS
from tests.support.reading import HTML_WORDS

SEEDS = [b"".join(HTML_WORDS[start::7]) for start in range(7)]
WORDS = HTML_WORDS
RULES = read_sheets(b"<style>\0.a,li{display:none}#a{font-size:0}b{font-size:9px}\0", Budget())


def check(data):
    by_selector = len(data) % 2 == 1
    limits = (128, 50, 500, 200) if len(data) % 3 else (3, 1, 4, 5)
    rest = TAGS, ATTRIBUTES, ENTITIES, Styles(RULES, Budget()), by_selector, limits
    data = data.replace(b"\0", b"\1")
    # Unlike bytes, this has no NUL after its end, so the sanitizer sees an overrun of one byte.
    exact = (ctypes.c_char * len(data)).from_buffer_copy(data)
    assert scan_html(exact, *rest) == html_twin.scan_html(data, *rest)
