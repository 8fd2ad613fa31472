"""The IMAP keywords by which mail clients mark a message as junk."""

# RFC 9051 has "$Junk"; Thunderbird and older Apple Mail write "Junk".
_JUNK = frozenset({"$junk", "junk", "$phishing"})


def is_junk_keyword(keyword: str) -> bool:
    return keyword.lower() in _JUNK
