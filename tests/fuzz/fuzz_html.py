"""Any HTML and CSS is read, and nothing that follows can hide or change the text before it."""

from arcfilter.mail.css import Budget, Styles, read_sheets
from arcfilter.mail.html import HtmlReader
from tests.support.reading import HTML_WORDS, assert_clean

SEEDS = [
    b"<style>.a,p#b{display:none}@media x{td>.a:hover{font:0/0 a!important}}</style><p class=a>x",
    b"<div style='height:0;overflow:hidden;color:rgba(0,0,0,0);left:-9e9px'>x</div>",
    b"<table><tr><td><a href='data:a,b&amp;'><img alt=x src=y></a>&eacute;&#x41;</table>",
]
WORDS = HTML_WORDS


def check(data):
    text, links, markup = HtmlReader().read(b"first<br>" + data)
    assert text.startswith(b"first")
    if b"*" not in data and b"br" not in data.lower():  # or a style sheet may hide the line break
        assert text.split(b"\n")[0] == b"first"
    assert_clean(links + markup)
    css = data.replace(b"\0", b"")
    styles = Styles(read_sheets(b"<style>\0" + css + b"\0", Budget()), Budget())
    effect = styles[b"p\0a\0b\0" + css]
    assert not effect & effect >> 8
