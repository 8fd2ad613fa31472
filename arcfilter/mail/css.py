"""Work out from CSS whether an element's text can be seen, and whether it parts words.

A rule hides text only if it surely applies: it is at the top level of its sheet, and its selector
is a bare tag, class or id. A rule that shows text is taken to apply wherever it might.
"""

from __future__ import annotations

from arcfilter.mail.html_elements import BLOCK, CLEAR, GONE, INVISIBLE, TINY
from arcfilter.mail.limits import MAX_STYLE_BYTES, MAX_STYLES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Property -> whether its value hides the text. "!name" is an important declaration.
Declarations = dict[bytes, bool]

_PIXELS = {b"": 1, b"px": 1, b"pt": 1.33, b"pc": 16, b"mm": 3.8, b"cm": 38, b"in": 96, b"rem": 16}
_RELATIVE = {b"em": 16, b"%": 0.16, b"ex": 8, b"ch": 8}
_MAX_CLASSES, _MAX_SELECTORS = 50, 100
_MIN_FONT_PIXELS = 2
# Any of these gives room to a box of no size.
_PROPS_OPEN = (b"min-height", b"min-width", b"padding-top", b"padding-bottom")
_OFF_SCREEN_PIXELS = -999
_LETTERS = b"abcdefghijklmnopqrstuvwxyz%"
_INHERITS = (b"inherit", b"unset", b"smaller", b"larger", b"currentcolor")
_STATES = {b"visibility": INVISIBLE, b"font-size": TINY, b"color": CLEAR, b"block": BLOCK}
_COMBINATORS = bytes.maketrans(b">+~", b"   ")
_NAME_STARTS = bytes(range(65, 91)) + bytes(range(97, 123)) + b"_"
_SELECTOR_SHAPES = bytes.maketrans(
    _NAME_STARTS + b"0123456789-#\n\t", b"a" * len(_NAME_STARTS) + b"0" * 11 + b".  "
)
_SHOWING = dict.fromkeys((b"visibility", b"font-size", b"color"), False)
_SHOW_ALL = (INVISIBLE | TINY | CLEAR) << 8


class Budget:
    """What is left of the limits on one message's CSS."""

    def __init__(self) -> None:
        self.styles = MAX_STYLES
        self.size = MAX_STYLE_BYTES

    def spend(self, size: int) -> bool:
        if size > self.size or self.styles <= 0:
            return False
        self.styles -= 1
        self.size -= size
        return True


class Styles(dict[bytes, int]):
    """An element's tag, class, id and style attribute, joined by NULs -> its effect."""

    def __init__(self, rules: dict[bytes, Declarations], budget: Budget) -> None:
        self.rules = rules
        self.budget = budget

    def __missing__(self, key: bytes) -> int:
        if not self.budget.spend(len(key)):
            return _SHOW_ALL
        tag, classes, name, style = key.split(b"\0")
        found = _matching(self.rules, tag, classes, name) if self.rules else {}
        effect = self[key] = _effect(found | _declarations(style.lower()))
        return effect


def _matching(
    rules: dict[bytes, Declarations], tag: bytes, classes: bytes, name: bytes
) -> Declarations:
    """Of rules that disagree, the one that shows wins: their order is not kept."""
    marks = [b"." + word for word in classes.split()[:_MAX_CLASSES]] + [b"#" + name]
    found: Declarations = {}
    for selector in (b"*", tag):
        _merge(found, rules.get(selector, {}))
    specific: Declarations = {}
    for mark in marks:
        _merge(specific, rules.get(mark, {}))
        _merge(specific, rules.get(tag + mark, {}))
    # A rule of unknown weight, filed under "?", may outweigh any other.
    for selector in (b"*", tag, *marks):
        _merge(specific, rules.get(b"?" + selector, {}))
    return found | specific


def _merge(into: Declarations, more: Declarations) -> None:
    for name, hides in more.items():
        into[name] = hides and into.get(name, True)


def _effect(found: Declarations) -> int:
    if not found:
        return 0
    found |= {name[1:]: hides for name, hides in found.items() if name.startswith(b"!")}
    says = found.get
    # "max-width: 0" is how a table cell is made to end in an ellipsis, so it hides nothing.
    flat = says(b"height") or says(b"max-height") or says(b"width")
    flat = flat and all(says(name, True) for name in _PROPS_OPEN)
    away = says(b"position") and (says(b"left") or says(b"top"))
    gone = says(b"display") or says(b"opacity") or says(b"text-indent") or away
    if gone or (flat and says(b"overflow")):
        return GONE
    effect = GONE << 8 if b"display" in found else 0
    if b"background-clip" in found or b"-webkit-background-clip" in found:
        found[b"color"] = False  # the background shows through the letters
    for name, bit in _STATES.items():
        if name in found:
            effect |= bit if found[name] else bit << 8
    return effect


def _declarations(text: bytes) -> Declarations:
    text = _without_comments(text)
    found: Declarations = {}
    for declaration in text.split(b";"):
        name, _, value = declaration.partition(b":")
        name = name.strip()
        if name in _READERS or name == b"font":
            value, _, weight = value.partition(b"!")
            mark = b"!" if weight.strip() == b"important" else b""
            value = value.strip()
            if name == b"font":
                name, value = b"font-size", _size_in_shorthand(value)
            if value and value not in _INHERITS and (hides := _READERS[name](value)) is not None:
                found[mark + name] = hides
                if name == b"display" and not hides:
                    found[mark + b"block"] = not value.startswith((b"inline", b"contents"))
    # We do not read escapes, and one of them could spell a declaration that shows the text again.
    return dict.fromkeys(found, False) | _SHOWING if b"\\" in text else found


def _without_comments(text: bytes) -> bytes:
    """Also without strings, in which nothing has its usual meaning."""
    if b"/*" in text:
        first, *rest = text.split(b"*/")
        text = b" ".join(piece.partition(b"/*")[0] for piece in (first, *rest))
    for quote in (b'"', b"'"):
        if quote in text:
            text = b"''".join(text.split(quote)[::2])
    return text


def _pixels(value: bytes) -> float | None:
    number = value.rstrip(_LETTERS)
    unit = value[len(number) :]
    try:
        return float(number) * (_PIXELS.get(unit) or _RELATIVE.get(unit, 16))
    except ValueError:
        return None


def _size_in_shorthand(value: bytes) -> bytes:
    """The size in "bold 12px/14px arial". A bare number other than zero is a weight."""
    for word in value.split():
        size = word.partition(b"/")[0]
        if _pixels(size) is not None and (size == b"0" or not size.isdigit()):
            return size
    return b"medium"


def _is_tiny(value: bytes) -> bool | None:
    size = _pixels(value)
    if size is None or size < 0:
        return False
    if size < _MIN_FONT_PIXELS:
        return True
    # A modest multiple of a tiny size is still tiny.
    relative = value.lstrip(b"0123456789.+") in _RELATIVE
    return None if relative and size < 32 else False


def _is_flat(value: bytes) -> bool:
    size = _pixels(value)
    return size is not None and 0 <= size <= (0 if value.endswith(b"%") else 1)


def _is_far(value: bytes) -> bool:
    return (_pixels(value) or 0) <= _OFF_SCREEN_PIXELS


def _is_transparent(value: bytes) -> bool:
    if value.startswith((b"rgba(", b"hsla(")) and value.count(b",") == 3:
        return _pixels(value.rpartition(b",")[2].strip(b" )")) == 0
    return value == b"transparent" or (len(value) == 9 and value[:1] + value[7:] == b"#00")


_READERS: dict[bytes, Callable[[bytes], bool | None]] = {
    b"display": lambda value: value == b"none",
    b"visibility": lambda value: value in (b"hidden", b"collapse"),
    b"opacity": lambda value: _pixels(value) == 0,
    b"overflow": lambda value: value in (b"hidden", b"clip"),
    b"position": lambda value: value in (b"absolute", b"fixed", b"relative"),
    b"font-size": _is_tiny,
    b"color": _is_transparent,
    **dict.fromkeys((b"height", b"max-height", b"width", *_PROPS_OPEN), _is_flat),
    **dict.fromkeys(
        (b"background-clip", b"-webkit-background-clip"),
        lambda value: False if value == b"text" else None,
    ),
    **dict.fromkeys((b"left", b"top", b"text-indent"), _is_far),
}


def read_sheets(sheets: bytes, budget: Budget) -> dict[bytes, Declarations]:
    """Selector -> declarations, from each style element's start tag and content, ended by NULs."""
    rules: dict[bytes, Declarations] = {}
    if not budget.spend(len(sheets)):
        return {b"?*": _SHOWING}
    pieces = sheets.split(b"\0")
    for tag, sheet in zip(pieces[::2], pieces[1::2], strict=False):
        _read_sheet(sheet, _always_applies(tag.lower()), rules)
    return rules


def _always_applies(tag: bytes) -> bool:
    tag = tag.translate(None, b"\"' \t\n")
    for_screens = b"media" not in tag or b"media=all" in tag or b"media=screen>" in tag
    return for_screens and (b"type" not in tag or b"type=text/css" in tag)


def _read_sheet(sheet: bytes, applies: bool, rules: dict[bytes, Declarations]) -> None:
    depth = 0
    sheet = _without_comments(sheet).replace(b"<!--", b"").replace(b"-->", b"")
    for block in sheet.split(b"}")[:MAX_STYLES]:
        *heads, text = block.split(b"{")
        depth = max(0, depth + len(heads) - 1)
        if heads and (found := _declarations(text.lower())):
            listed = heads[-1].rpartition(b";")[2].split(b",")[:_MAX_SELECTORS]
            selectors = [selector.strip() for selector in listed]
            sure = applies and not depth and all(map(_is_well_formed, selectors))
            for selector in selectors:
                _add_rule(rules, selector, found, sure)


def _is_well_formed(selector: bytes) -> bool:
    """A browser drops a whole rule for one bad selector. We vouch only for the plainest."""
    for state in (b":link", b":visited", b":hover", b":active"):
        selector = selector.removesuffix(state)
    shape = selector.translate(_SELECTOR_SHAPES)
    return shape == b"*" or (
        shape[:1] in (b"a", b".")
        and not shape.translate(None, b"a0. ")
        and shape.count(b".") == shape.count(b".a")
    )


def _add_rule(
    rules: dict[bytes, Declarations], selector: bytes, found: Declarations, sure: bool
) -> None:
    subject = (selector.translate(_COMBINATORS).split() or [b"*"])[-1]
    subject = subject.partition(b":")[0].partition(b"[")[0] or b"*"
    tag, *marks = subject.replace(b".", b" .").replace(b"#", b" #").split(b" ")
    if sure and subject == selector and len(marks) <= 1:
        rules.setdefault(tag.lower() + b"".join(marks), {}).update(found)
    elif shown := {
        name: False for name, hides in found.items() if not hides and b"block" not in name
    }:
        rules.setdefault(b"?" + (marks[-1] if marks else tag.lower()), {}).update(shown)


def can_hide(rules: dict[bytes, Declarations]) -> bool:
    """Whether the rules could change the text of a page in which nothing else is hidden."""
    return any(True in found.values() or b"display" in found for found in rules.values())
