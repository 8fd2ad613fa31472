"""Split the value of a structured header (RFC 5322, section 3.2) into words and separators.

Comments go, and a quoted string is one word, so text inside either can never pass for syntax.
Accepts any text, in linear time.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Token = tuple[str, str]  # WORD and its text, or a separator twice

WORD = "word"
DAMAGE = "damage"  # a quote or comment that never ends, or a comment that never began


def tokenize(value: str, separators: str) -> list[Token]:
    tokens: list[Token] = []
    word: list[str] = []
    characters = iter(value + " ")
    for character in characters:
        if character not in separators and character not in ' \t"()':
            word.append(character)
            continue
        if word:
            tokens.append((WORD, "".join(word)))
            word.clear()
        if character == '"':
            tokens.append(_quoted(characters))
        elif character == ")" or (character == "(" and not _skip_comment(characters)):
            tokens.append((DAMAGE, ""))
        elif character in separators:
            tokens.append((character, character))
    return tokens


def split_tokens(tokens: list[Token], separator: str) -> list[list[Token]]:
    pieces: list[list[Token]] = [[]]
    for token in tokens:
        if token[0] == separator:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def _quoted(characters: Iterator[str]) -> Token:
    text: list[str] = []
    for character in characters:
        if character == '"':
            return WORD, "".join(text)
        text.append(next(characters, "") if character == "\\" else character)
    return DAMAGE, ""


def _skip_comment(characters: Iterator[str]) -> bool:
    depth = 1
    for character in characters:
        if character == "\\":
            next(characters, "")
        depth += (character == "(") - (character == ")")
        if not depth:
            return True
    return False
