"""What the HTML scanner knows of each tag and attribute. kernel/mail_html.c repeats the bit values.

The rules for implied end tags are a small part of the HTML standard's tree construction. Where they
differ from it they end an element early, which can show hidden text but not hide shown text.
"""

# The state of an element's text. An effect is the bits it turns on | those it turns off << 8.
GONE, INVISIBLE, TINY, CLEAR = 1, 2, 4, 8
HIDDEN = GONE | INVISIBLE | TINY | CLEAR

# A tag's value is its kind | its group << 16 | the groups it ends << 32 | what shields them << 48.
HIDES = GONE
BLOCK = 1 << 4  # parts words; also a bit of an effect
EMPTY = 1 << 5  # has no content, or none that it could hide
RAW = 1 << 6  # its content holds no tags
SHEET = 1 << 7
RAW_IF_CLOSED = 1 << 8
FRAME = 1 << 9  # of a table: what stands in it outside a cell is drawn before the table
TABLE_PART = 1 << 10  # ignored outside a table
RESETS = 1 << 11  # does not inherit the font's size and colour

_P, _ITEM, _TERM, _CELL, _ROW, _SECTION, _TABLE, _LIST, HEADING, _ANCHOR, _CONTROL, _OPTION = (
    1 << bit for bit in range(12)
)
_SCOPE = _CELL | _TABLE


def _tags(
    names: bytes, kind: int, group: int = 0, ends: int = 0, shield: int = _SCOPE
) -> dict[bytes, int]:
    return dict.fromkeys(names.split(), kind | group << 16 | ends << 32 | shield << 48)


TAGS = {
    **_tags(b"area base basefont bgsound embed frame image img keygen link meta", EMPTY),
    **_tags(b"param source track wbr col colgroup html head body frameset", EMPTY),
    **_tags(b"input", EMPTY, 0, _OPTION),
    **_tags(b"br", EMPTY | BLOCK),
    **_tags(b"hr form", EMPTY | BLOCK, 0, _P),
    **_tags(b"address article aside blockquote center details dialog div fieldset", BLOCK, 0, _P),
    **_tags(b"figcaption figure footer header hgroup legend listing main marquee", BLOCK, 0, _P),
    **_tags(b"nav pre search section summary", BLOCK, 0, _P),
    **_tags(b"p", BLOCK, _P, _P),
    **_tags(b"h1 h2 h3 h4 h5 h6", BLOCK, HEADING, _P | HEADING),
    **_tags(b"dir dl menu ol ul", BLOCK, _LIST, _P),
    **_tags(b"li", BLOCK, _ITEM, _P | _ITEM, _SCOPE | _LIST),
    **_tags(b"dd dt", BLOCK, _TERM, _P | _TERM, _SCOPE | _LIST),
    **_tags(b"table", BLOCK | FRAME | RESETS, _TABLE, _P | _TABLE, _CELL),
    **_tags(b"tbody tfoot thead", BLOCK | FRAME | TABLE_PART, _SECTION, _SECTION | _ROW, _TABLE),
    **_tags(b"tr", BLOCK | FRAME | TABLE_PART, _ROW, _ROW, _TABLE),
    **_tags(b"td th", BLOCK | TABLE_PART, _CELL),
    **_tags(b"caption", BLOCK | TABLE_PART, _CELL, _SECTION | _ROW, _TABLE),
    **_tags(b"a nobr", 0, _ANCHOR, _ANCHOR),
    **_tags(b"button select", BLOCK | RESETS, _CONTROL, _CONTROL),
    **_tags(b"optgroup option", BLOCK, _OPTION, _OPTION),
    **_tags(b"plaintext xmp", BLOCK | RAW, 0, _P),
    **_tags(b"textarea", BLOCK | RAW | RESETS),
    **_tags(b"datalist template", HIDES),
    **_tags(b"iframe noembed noframes script", HIDES | RAW),
    **_tags(b"style", HIDES | RAW | SHEET),
    **_tags(b"title", HIDES | RAW | RAW_IF_CLOSED),
}

# An attribute's value is a sum of these. The first four are also places in a list.
STYLE, CLASS, ID, ALT = 1, 2, 3, 4
PLACE = 7
LINK = 1 << 3
SAYS_HIDDEN = 1 << 4
SETS_SIZE = TINY << 8
SETS_COLOUR = CLEAR << 8

ATTRIBUTES = {
    b"style": STYLE,
    b"class": CLASS,
    b"id": ID,
    b"alt": ALT,
    b"hidden": SAYS_HIDDEN,
    b"href": LINK | SETS_COLOUR,
    b"size": SETS_SIZE,
    b"color": SETS_COLOUR,
    **dict.fromkeys(b"src action formaction background poster data xlink:href".split(), LINK),
}

MAX_NAME_BYTES = 16
MAX_TAG_LINKS = 8
