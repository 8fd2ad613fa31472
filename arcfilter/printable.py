"""Keep text from mail as text when it goes to a terminal or a log."""


def printable(text: str, limit: int | None = None) -> str:
    """One line, with control and direction characters and stray bytes spelled as escapes."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 3] + "..."
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
