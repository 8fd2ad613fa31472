"""Charset labels and the Python codecs that they stand for.

The table is the WHATWG Encoding Standard's, which maps a label to the superset that senders really
use, plus the charsets and spellings that mail has and the web has not. A label outside it reaches
no codec: Python has some, such as punycode and unicode_escape, that no sender should get to run.
"""

# Labels are compared by their letters and digits alone.
_LABELS = {
    "utf_8": "unicode11utf8 unicode20utf8 utf8 xunicode20utf8 cp65001 utf8mb4",
    "cp866": "866 cp866 csibm866 ibm866",
    "iso8859_2": "csisolatin2 iso88592 isoir101 iso885921987 l2 latin2",
    "iso8859_3": "csisolatin3 iso88593 isoir109 iso885931988 l3 latin3",
    "iso8859_4": "csisolatin4 iso88594 isoir110 iso885941988 l4 latin4",
    "iso8859_5": "csisolatincyrillic cyrillic iso88595 isoir144 iso885951988",
    "iso8859_6": (
        "arabic asmo708 csiso88596e csiso88596i csisolatinarabic ecma114 iso88596 iso88596e "
        "iso88596i isoir127 iso885961987"
    ),
    "iso8859_7": (
        "csisolatingreek ecma118 elot928 greek greek8 iso88597 isoir126 iso885971987 suneugreek"
    ),
    "iso8859_8": (
        "csiso88598e csisolatinhebrew hebrew iso88598 iso88598e isoir138 iso885981988 visual "
        "csiso88598i iso88598i logical"
    ),
    "iso8859_10": "csisolatin6 iso885910 isoir157 l6 latin6",
    "iso8859_13": "iso885913 latin7",
    "iso8859_14": "iso885914",
    "iso8859_15": "csisolatin9 iso885915 l9 latin9",
    "iso8859_16": "iso885916 latin10",
    "koi8_r": "cskoi8r koi koi8 koi8r",
    "koi8_u": "koi8ru koi8u",
    "mac_roman": "csmacintosh mac macintosh xmacroman",
    "cp874": "dos874 iso885911 tis620 windows874 cp874 xwindows874",
    "cp1250": "cp1250 windows1250 xcp1250",
    "cp1251": "cp1251 windows1251 xcp1251",
    "cp1252": (
        "ansix341968 ascii cp1252 cp819 csisolatin1 ibm819 iso88591 isoir100 iso885911987 l1 "
        "latin1 usascii windows1252 xcp1252 xuserdefined"
    ),
    "cp1253": "cp1253 windows1253 xcp1253",
    "cp1254": "cp1254 csisolatin5 iso88599 isoir148 iso885991989 l5 latin5 windows1254 xcp1254",
    "cp1255": "cp1255 windows1255 xcp1255",
    "cp1256": "cp1256 windows1256 xcp1256",
    "cp1257": "cp1257 windows1257 xcp1257",
    "cp1258": "cp1258 windows1258 xcp1258",
    "mac_cyrillic": "xmaccyrillic xmacukrainian",
    "gb18030": (
        "chinese csgb2312 csiso58gb231280 gb2312 gb231280 gbk isoir58 xgbk gb18030 cp936 ms936 "
        "windows936 euccn xeuccn"
    ),
    "big5hkscs": "big5 big5hkscs cnbig5 csbig5 xxbig5 cp950 ms950 windows950 chinesebig5",
    "euc_jis_2004": "cseucpkdfmtjapanese eucjp xeucjp",
    "iso2022_jp_ext": "csiso2022jp iso2022jp cp50220 cp50221 iso2022jp1 iso2022jp3 iso2022jpms",
    "cp932": "csshiftjis ms932 mskanji shiftjis sjis windows31j xsjis cp932 xms932",
    "cp949": (
        "cseuckr csksc56011987 euckr isoir149 korean ksc56011987 ksc56011989 ksc5601 windows949 "
        "cp949 ms949 uhc xwindows949"
    ),
    "utf_16_be": "unicodefffe utf16be",
    "utf_16_le": "csunicode iso10646ucs2 ucs2 unicode unicodefeff utf16 utf16le",
    "iso2022_jp_2": "iso2022jp2 csiso2022jp2",
    "iso2022_kr": "iso2022kr csiso2022kr",
    "hz": "hzgb2312 hz",
    "utf_7": "utf7 unicode11utf7 unicode20utf7 xunicode20utf7 csunicode11utf7",
    "utf_32_le": "utf32 utf32le ucs4",
    "utf_32_be": "utf32be",
    "cp437": "ibm437 cp437",
    "cp850": "ibm850 cp850",
    "cp852": "ibm852 cp852",
}
_CODECS = {label: codec for codec, labels in _LABELS.items() for label in labels.split()}
_PUNCTUATION = bytes(range(48)) + b":;<=>?@[\\]^_`{|}~"
# These say "7-bit", so over 8-bit bytes they say nothing.
_NO_CLAIM = frozenset(("ascii", "usascii", "ansix341968"))
_seen: dict[str, str] = {}


def codec_for(label: str) -> str:
    """The codec's name: "ascii" for a label that claims 7-bit text, empty for an unknown one."""
    codec = _seen.get(label)
    if codec is None:
        key = label.encode("ascii", "ignore").lower().translate(None, _PUNCTUATION).decode()
        # "3d" is what is left of an equals sign that was quoted-printable encoded once too often.
        codec = "ascii" if key in _NO_CLAIM else _CODECS.get(key.removeprefix("3d"), "")
        if len(_seen) < len(_CODECS) and len(label) < 40:
            _seen[label] = codec
    return codec
