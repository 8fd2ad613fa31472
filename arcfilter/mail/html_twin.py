"""Scan HTML in one pass, as the HTML standard's tokenizer does. The reference for mail_html.c."""

import re

from arcfilter.mail import html_elements as e
from arcfilter.mail.html_tree_twin import OpenElements

_TAG_START = re.compile(rb"<(?:(/?)([A-Za-z][^\t\n\f\r />]*+)|!--|[!?]|/(?=.))", re.DOTALL)
_ATTRIBUTE = re.compile(
    rb"""[\t\n\f\r /]*+(?:(>|\Z)|(.[^\t\n\f\r />=]*+)
    (?:[\t\n\f\r ]*+=[\t\n\f\r ]*+(?:"([^"]*+)"?|'([^']*+)'?|([^\t\n\f\r >]*+)))?)""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_END = re.compile(rb"--!?>")
_REFERENCE = re.compile(rb"&(?:#[xX]([0-9A-Fa-f]++);?|#([0-9]++);?|([0-9A-Za-z]{2,32}+)(;?))")
_SPACES = b"\t\n\f\r "
_TO_SPACES = bytes.maketrans(_SPACES, b"     ")
_LONGEST_LEGACY_NAME = 6


def scan_html(
    data: bytes,
    tags: dict[bytes, int],
    attributes: dict[bytes, int],
    entities: dict[bytes, bytes],
    styles: dict[bytes, int],
    by_selector: bool,
    limits: tuple[int, int, int, int],
    /,
) -> tuple[bytes, bytes, bytes, bytes, bytes, bool]:
    """Text, links, tag names, image descriptions, style sheets, and whether any text was hidden.

    `data` has no NUL. `by_selector` says that `styles` needs each element's tag, class and id, and
    not only its style attribute. `limits` are on depth, links, a link's bytes and tag names.
    """
    scan = _Scan(data, tags, attributes, entities, styles, by_selector, limits)
    scan.run()
    links = b"".join(link + b"\n" for link in scan.links)
    markup = b"".join(token + b" " for token in scan.markup)
    return _tidy(scan.text), links, markup, _tidy(scan.alt), bytes(scan.sheets), scan.hid


def _tidy(text: bytearray) -> bytes:
    """A run of white space becomes a line end if it holds one, and else a space."""
    for run, one in ((b"  ", b" "), (b" \n", b"\n"), (b"\n ", b"\n"), (b"\n\n", b"\n")):
        while run in text:
            text = text.replace(run, one)
    return bytes(text.strip(b" \n"))


def _unescape(text: bytes, entities: dict[bytes, bytes], in_attribute: bool) -> bytes:
    if b"&" not in text:
        return text
    plain = bytearray()
    at = 0
    for match in _REFERENCE.finditer(text):
        found, end = (
            _named(match, entities, in_attribute) if match[3] else _numeric(match, entities)
        )
        plain += text[at : match.start()] + found
        at = end
    return bytes(plain + text[at:])


def _numeric(match: re.Match[bytes], entities: dict[bytes, bytes]) -> tuple[bytes, int]:
    code = int((match[1] or match[2]).lstrip(b"0")[:8] or b"0", 16 if match[1] else 10)
    if 0x80 <= code <= 0x9F:
        return entities[bytes((code,))], match.end()
    is_valid = 0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF
    return chr(code if is_valid else 0xFFFD).encode(), match.end()


def _named(
    match: re.Match[bytes], entities: dict[bytes, bytes], in_attribute: bool
) -> tuple[bytes, int]:
    name = match[3]
    if match[4] and (found := entities[name + b";"]):
        return found, match.end()
    for size in range(min(len(name), _LONGEST_LEGACY_NAME), 1, -1):
        if found := entities.get(name[:size], b""):
            end = match.start(3) + size
            # In an address, "&copy=1" is a parameter.
            if in_attribute and (size < len(name) or match.string.startswith(b"=", end)):
                break
            return found, end
    return b"", match.start()


class _Scan:
    def __init__(
        self,
        data: bytes,
        tags: dict[bytes, int],
        attributes: dict[bytes, int],
        entities: dict[bytes, bytes],
        styles: dict[bytes, int],
        by_selector: bool,
        limits: tuple[int, int, int, int],
    ) -> None:
        self.data, self.tags, self.attributes, self.entities = data, tags, attributes, entities
        self.styles, self.by_selector = styles, by_selector
        depth, self.max_links, self.max_link_bytes, self.max_tokens = limits
        self.text, self.alt, self.sheets = bytearray(), bytearray(), bytearray()
        self.open = OpenElements(depth, self.text)
        self.links: dict[bytes, None] = {}
        self.markup: dict[bytes, None] = {}
        self.hid = self.title_is_unclosed = False

    def run(self) -> None:
        data, at = self.data, 0
        while match := _TAG_START.search(data, at):
            if at < match.start():
                self._add_text(data[at : match.start()], self.open.state)
            if match[2]:
                at = self._tag(match)
            elif match[0] == b"<!--":
                at = self._comment_end(match.end())
            else:
                at = data.find(b">", match.end()) + 1 or len(data)
        self._add_text(data[at:], self.open.state)

    def _comment_end(self, at: int) -> int:
        if self.data.startswith((b">", b"->"), at):
            return self.data.find(b">", at) + 1
        end = _COMMENT_END.search(self.data, at)
        return end.end() if end else len(self.data)

    def _add_text(self, text: bytes, state: int) -> None:
        if not state:
            self.text += _unescape(text, self.entities, False).translate(_TO_SPACES)
        elif not self.hid:
            self.hid = bool(_unescape(text, self.entities, False).strip(_SPACES))

    def _tag(self, match: re.Match[bytes]) -> int:
        name = match[2][: e.MAX_NAME_BYTES].lower()
        targets: list[bytes] = []
        places: dict[int, bytes] = {}
        roles = 0
        at = match.end()
        while (attribute := _ATTRIBUTE.match(self.data, at)) and attribute[2]:
            at = attribute.end()
            key = attribute[2][: e.MAX_NAME_BYTES].lower()
            value = attribute[3] or attribute[4] or attribute[5] or b""
            role = self.attributes.get(key, 0)
            roles |= role
            places.setdefault(role & e.PLACE, value)
            if role & e.LINK and len(targets) < e.MAX_TAG_LINKS:
                targets.append(value)
        if not attribute or not attribute[1]:
            return len(self.data)
        tag = self.tags.get(name, 0)
        if match[1]:
            self.open.end(name, tag)
            return attribute.end()
        effect = self._effect(name, tag, roles, places)
        end = self._raw_end(name, tag, attribute.end())
        if end < 0 and tag & e.RAW:
            tag = effect = 0
        state = self.open.start(name, tag, effect)
        if not (self.open.state if tag & e.RAW else state) & (e.GONE | e.INVISIBLE):
            self._describe(name, targets, places.get(e.ALT, b""))
        if end < 0:
            return attribute.end()
        content = self.data[attribute.end() : end]
        if tag & e.SHEET:
            self.sheets += self.data[match.start() : attribute.end()] + b"\0" + content + b"\0"
        elif not tag & e.HIDES:
            self._add_text(content, state)
        return end

    def _effect(self, name: bytes, tag: int, roles: int, places: dict[int, bytes]) -> int:
        effect = tag & (e.HIDES | e.BLOCK) | roles & (e.SETS_SIZE | e.SETS_COLOUR)
        effect |= e.GONE if roles & e.SAYS_HIDDEN else 0
        effect |= e.SETS_SIZE | e.SETS_COLOUR if tag & e.RESETS else 0
        if not (self.by_selector or places.get(e.STYLE)):
            return effect
        fields = [name, places.get(e.CLASS, b""), places.get(e.ID, b"")]
        fields = [*(fields if self.by_selector else [b""] * 3), places.get(e.STYLE, b"")]
        style = self.styles[b"\0".join(_unescape(field, self.entities, True) for field in fields)]
        overridden = (style | style >> 8) & 0xFF
        return effect & ~(overridden | overridden << 8) | style

    def _raw_end(self, name: bytes, tag: int, at: int) -> int:
        """Where the content of a raw element ends, or -1 for any other."""
        if not tag & e.RAW or (tag & e.RAW_IF_CLOSED and self.title_is_unclosed):
            return -1
        closer = re.compile(b"</" + re.escape(name) + rb"[\t\n\f\r />]", re.IGNORECASE)
        if end := closer.search(self.data, at):
            return end.start()
        self.title_is_unclosed = True
        return -1 if tag & e.RAW_IF_CLOSED else len(self.data)

    def _describe(self, name: bytes, targets: list[bytes], alt: bytes) -> None:
        if len(self.markup) < self.max_tokens:
            self.markup[name] = None
        for target in targets:
            link = _unescape(target, self.entities, True).translate(None, _SPACES)
            if (link := link[: self.max_link_bytes].lower()) and len(self.links) < self.max_links:
                self.links[link] = None
        if alt:
            self.alt += _unescape(alt, self.entities, True).translate(_TO_SPACES) + b"\n"
