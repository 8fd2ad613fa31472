"""Guess the charset of unlabelled Chinese, Japanese, Korean or Russian from its common letters."""

_RUSSIAN = "оеаинтсрвл"
_JAPANESE = "のいにしてはをたなでとすまがるかれもらっくりおごんこーンスルトイ。、"
# Each codec with its language's commonest letters, and the share of a text that they must make up.
_CANDIDATES = (
    ("cp1251", _RUSSIAN, 0.5),
    ("koi8_r", _RUSSIAN, 0.5),
    ("cp932", _JAPANESE, 0.2),
    ("euc_jis_2004", _JAPANESE, 0.2),
    ("gb18030", "的一是不了在有人我们这中大为上个国你您以要他时来用会到可和发公司请好，。", 0.15),
    ("big5hkscs", "的一是不了在有人我們這中大為上個國你您以要他時來用會到可和發公司請好，。", 0.15),
    ("cp949", "이다의는에을를하고가지로한기서니은사리수도합습시요세일안해", 0.2),
)
_HIGH_OR_SPACE = bytes(128 if byte > 127 else 32 for byte in range(256))
_ASCII = bytes(range(128))
_SAMPLE_BYTES = 4096
_MIN_DISTINCT = 3


def guess_codec(data: bytes) -> str:
    """Empty if no candidate is convincing."""
    shape = data.translate(_HIGH_OR_SPACE)
    # Western languages have their 8-bit letters one at a time.
    if shape.count(b"\x80\x80") * 4 < shape.count(b"\x80"):
        return ""
    start = max(0, shape.find(b"\x80"))
    sample = data[start : start + _SAMPLE_BYTES]
    best, best_fit = "", 1.0
    for codec, common, needed in _CANDIDATES:
        letters = sample.decode(codec, "replace").encode().translate(None, _ASCII).decode()
        counts = [count for count in map(letters.count, common) if count]
        if len(counts) >= _MIN_DISTINCT:
            fit = (sum(counts) - letters.count("\ufffd")) / len(letters) / needed
            if fit > best_fit:
                best, best_fit = codec, fit
    return best
