"""One spelling for text that looks the same to a reader."""

import unicodedata


def unify(text: str) -> str:
    if text.isascii():
        return text
    text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFKC", text)


def normalise(text: str) -> str:
    return unify(text).casefold()
