"""Remove the tags that filters and gateways put in a subject, which would give away the label.

A tag is one of these, and goes wherever it stands unless said otherwise:

- a few words in brackets, or between marks such as stars, one of which is a verdict:
  [SPAM 7.3], {Spam?}, ***Possible junk***, ???UNSURE???. In round brackets, which people use for
  asides, all the words must be verdicts, qualifiers or numbers;
- in front, such words before a colon: "SPAM:", "Suspected spam (7.3):";
- in front, any capitals between runs of three marks: ***WERBUNG***, +++ BLOCKED +++.

"In front" allows for reply prefixes and list tags. Those, such as [ILUG], are kept.
"""

_VERDICTS = frozenset(
    """
    spam spamverdacht antispam spammy spamassassin ham junk junkmail bulk uce ube unsure
    suspect suspected suspicious phish phishing scam fraud spoof spoofed virus infected malware
    disarmed unchecked unscanned filtered quarantine quarantined blacklisted blocklisted greylisted
    graymail greymail marketing external extern externe externo esterno ext caution untrusted
    unverified score pourriel indésirable спам 迷惑メール 垃圾邮件 垃圾郵件 스팸
    """.split()  # noqa: SIM905
)
# Too ordinary to be a verdict before a colon, as in "Fraud: ten ways to spot it".
_ONLY_IN_BRACKETS = frozenset(
    "ham scam fraud spoof virus malware phishing marketing score spamassassin caution".split()  # noqa: SIM905
)
_QUALIFIERS = frozenset(
    """
    possible possibly probable probably likely maybe potential potentially suspected definitely
    high medium med low detected warning alert mail email e message sender is this as marked tagged
    score level hits points req required
    """.split()  # noqa: SIM905
)
_BRACKETS = {"[": "]", "{": "}", "(": ")", "<": ">", "【": "】"}
_MARKS = "*?+#!=~_-%|"
_REPLIES = frozenset(("re", "fw", "fwd", "aw", "wg", "sv", "vs", "tr", "rv", "r", "antw", "odp"))
_TO_SPACES = str.maketrans(dict.fromkeys("【】" + "".join(map(chr, range(33, 65))), " "))
_TO_SPACES |= str.maketrans(dict.fromkeys("[\\]^_`{|}~", " "))
_ASCII_LETTERS = bytes(byte | 32 if chr(byte).isalpha() else 32 for byte in range(256))
_RUNS = bytes(42 if chr(byte) in _MARKS else 32 for byte in range(256))
_MAX_TAG_CHARS = 80
_MAX_TAG_WORDS = 5


def strip_tags(subject: str) -> str:
    """The subject without tags, and with single spaces."""
    subject = " ".join(subject.split())
    if _VERDICTS.isdisjoint(_words(subject)) and b"***" not in _encode(subject).translate(_RUNS):
        return subject
    kept = []
    at, in_front = 0, True
    while at < len(subject):
        ahead = subject[at : at + _MAX_TAG_CHARS]
        if length := _tag_length(ahead, in_front, at == 0 or subject[at - 1] == " "):
            kept.append(" " if subject[at + length : at + length + 1] != ":" else "")
            # Some filters write "[SPAM]: ".
            length += in_front and subject.startswith(":", at + length)
        else:
            prefix = _prefix_length(ahead) if in_front else 0
            length, in_front = prefix or _plain_length(ahead), prefix > 0
            kept.append(ahead[:length])
        at += length
    return " ".join("".join(kept).split())


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "ignore")


def _words(text: str) -> list[str]:
    """Runs of letters, in lower case."""
    if text.isascii():
        return text.encode().translate(_ASCII_LETTERS).decode().split()
    return text.casefold().translate(_TO_SPACES).split()


def _tag_length(text: str, in_front: bool, starts_word: bool) -> int:
    """The length of the tag that `text` starts with, or zero."""
    if text[0] in _BRACKETS:
        return _bracketed_length(text)
    if text[0] in _MARKS:
        return _marked_length(text, in_front) if starts_word or in_front else 0
    label, colon, _ = text.partition(":") if in_front and text[0].isalpha() else ("", "", "")
    words = _words(label)
    if colon and _is_all_verdict(words) and not _ONLY_IN_BRACKETS.issuperset(words):
        return len(label) + 1
    return 0


def _bracketed_length(text: str) -> int:
    depth = len(text) - len(text.lstrip(text[0]))
    closer = _BRACKETS[text[0]] * depth
    inside, closed, _ = text[depth:].partition(closer)
    words = _words(inside)
    is_tag = _is_all_verdict(words) if text[0] in "(<" else _has_verdict(words)
    # Lists have names such as [spam-l] and [marketing-team].
    is_list = "-" in inside and " " not in inside and not _is_all_verdict(words)
    return len(inside) + 2 * depth if closed and is_tag and not is_list else 0


def _marked_length(text: str, in_front: bool) -> int:
    mark = text[0]
    rest = text.lstrip(mark + " ")
    opener = text[: len(text) - len(rest)].rstrip()
    count = opener.count(mark)
    inside, closed, _ = rest.partition(mark)
    if not closed or (count == 1 and mark != "*"):
        return 0
    words = _words(inside)
    shouted = in_front and count >= 3 and inside.isupper() and len(words) <= 3
    # One star on each side is also how people stress a word.
    stressed = count == 1 and not (in_front or inside.isupper())
    if stressed or not (shouted or _has_verdict(words)):
        return 0
    tail = rest[len(inside) :]
    run = len(tail) - len(tail.lstrip(mark))
    if " " in opener and tail.startswith(opener):
        run = len(opener)
    elif tail[run : run + 1].strip():
        run = min(run, count)  # the other marks belong to the word that follows
    return len(text) - len(tail) + run


def _has_verdict(words: list[str]) -> bool:
    return len(words) <= _MAX_TAG_WORDS and not _VERDICTS.isdisjoint(words)


def _is_all_verdict(words: list[str]) -> bool:
    return _has_verdict(words) and all(word in _VERDICTS or word in _QUALIFIERS for word in words)


def _prefix_length(text: str) -> int:
    """The length of the space, "Re:" or list tag that `text` starts with, or zero."""
    if text[0] == " ":
        return 1
    if text[0] == "[":
        return text.find("]") + 1
    label, colon, _ = text.partition(":")
    words = _words(label)
    return len(label) + 1 if colon and len(words) == 1 and words[0] in _REPLIES else 0


def _plain_length(text: str) -> int:
    """How far it is to the next place where a tag could start."""
    if text[0] == " ":
        return 1
    for at, letter in enumerate(text[1:], 1):
        if letter == " " or letter in _BRACKETS:
            return at
    return len(text)
