"""HTML character references. The standard library's full table loads only if a message needs it."""

_LATIN_1 = """
    nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn
    sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave
    Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml
    ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN
    szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute
    icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml
    yacute thorn yuml
"""
# These work without their semicolon too.
_LEGACY = {name: chr(code) for code, name in enumerate(_LATIN_1.split(), 0xA0)} | {
    "nbsp": " ", "amp": "&", "lt": "<", "gt": ">", "quot": '"',
    "AMP": "&", "LT": "<", "GT": ">", "QUOT": '"', "COPY": "©", "REG": "®",
}  # fmt: skip
_COMMON = {
    "apos": "'", "lsquo": "‘", "rsquo": "’", "ldquo": "“", "rdquo": "”", "bdquo": "„",
    "ndash": "–", "mdash": "—", "hellip": "…", "bull": "•", "trade": "™", "euro": "€",
    "lsaquo": "‹", "rsaquo": "›", "larr": "←", "rarr": "→", "dagger": "†", "oelig": "œ",
    "ensp": "\u2002", "emsp": "\u2003", "thinsp": "\u2009", "zwnj": "\u200c", "zwj": "\u200d",
    "lrm": "\u200e", "rlm": "\u200f",
}  # fmt: skip
# Numeric references 128 to 159 mean what those bytes mean in windows-1252.
_WINDOWS = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ"


class _Entities(dict[bytes, bytes]):
    """b"amp;", b"amp" or b"\\x80" -> UTF-8. An unknown name gives empty bytes."""

    complete = False

    def __missing__(self, name: bytes) -> bytes:
        if not self.complete:
            from html.entities import html5

            self.update({key.encode(): text.encode() for key, text in html5.items()} | self)
            self.complete = True
        return self.get(name, b"")


ENTITIES = _Entities({name.encode(): text.encode() for name, text in _LEGACY.items()})
ENTITIES.update({f"{name};".encode(): text.encode() for name, text in (_LEGACY | _COMMON).items()})
ENTITIES.update({bytes((code,)): text.encode() for code, text in enumerate(_WINDOWS, 0x80)})
