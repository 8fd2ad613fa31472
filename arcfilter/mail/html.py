"""Turn HTML into the text that a reader sees, its link targets and its markup tokens."""

from arcfilter.mail.css import Budget, Styles, can_hide, read_sheets
from arcfilter.mail.entities import ENTITIES
from arcfilter.mail.html_elements import ATTRIBUTES, TAGS
from arcfilter.mail.limits import MAX_HTML_DEPTH, MAX_LINK_BYTES, MAX_LINKS, MAX_MARKUP_TOKENS
from arcfilter.mail.normalise import normalise_utf8
from arcfilter.mail.scanners import scan_html

HIDDEN_TOKEN = "hidden-text"
_BLANK_BYTES = 2000  # of no-break spaces and the like, which pad a page of images


class HtmlReader:
    """Reads the HTML parts of one message, which share its limits."""

    def __init__(self) -> None:
        self._budget = Budget()
        self._inline = Styles({}, self._budget)
        self._others = 0

    def read(self, data: bytes, favoured: bool = True) -> tuple[bytes, str, str]:
        """From UTF-8: the text, still to be normalised; links, one a line; and markup tokens.

        Each part that is not `favoured` gets fewer links and tokens than the last, so that their
        sum stays small however many there are.
        """
        self._others += not favoured
        share = 1 if favoured else self._others
        limits = MAX_HTML_DEPTH, MAX_LINKS // share, MAX_LINK_BYTES, MAX_MARKUP_TOKENS // share
        if b"\0" in data:
            # The scanner parts fields with NULs. Any other control is as invisible.
            data = data.replace(b"\0", b"\1")
        text, links, markup, alt, sheets, hid = _scan(data, self._inline, limits)
        # A sheet may follow the text that it hides, so it takes a second pass.
        rules = read_sheets(sheets, self._budget) if sheets else {}
        if rules and (hid or can_hide(rules)):
            text, links, markup, alt, _, hid = _scan(data, Styles(rules, self._budget), limits)
        if b"data:" in links:
            links = b"\n".join(map(_without_data, links.split(b"\n")))
        tokens = normalise_utf8(markup) + (HIDDEN_TOKEN if hid else "")
        # Clients block images at first, and then a message of images shows their descriptions.
        if alt and len(text) < _BLANK_BYTES and not normalise_utf8(text).strip():
            text = alt
        return text, normalise_utf8(links).strip(), tokens.strip()


def _scan(
    data: bytes, styles: Styles, limits: tuple[int, int, int, int]
) -> tuple[bytes, bytes, bytes, bytes, bytes, bool]:
    return scan_html(data, TAGS, ATTRIBUTES, ENTITIES, styles, bool(styles.rules), limits)


def _without_data(link: bytes) -> bytes:
    return link.partition(b",")[0] if link.startswith(b"data:") else link
