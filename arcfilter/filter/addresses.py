"""The addresses in a From header (RFC 5322, section 3.4), never its names or comments."""

from __future__ import annotations

from arcfilter.config.addresses import canonical_address
from arcfilter.filter.structured import DAMAGE, WORD, tokenize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from arcfilter.filter.structured import Token


def parse_addresses(value: str) -> list[str]:
    """One canonical address per mailbox. An empty string stands for each that cannot be read."""
    tokens = tokenize(value, "<>,;:@.")
    addresses = [""] if (DAMAGE, "") in tokens else []
    pending: list[Token] = []
    in_brackets = False
    for token in [*tokens, (",", ",")]:
        kind = token[0]
        if kind == "<" or kind == ":":  # what came before was a name, or a route
            pending.clear()
            in_brackets = in_brackets or kind == "<"
        elif kind == ">":
            addresses.append(_address(pending))
            pending.clear()
            in_brackets = False
        elif kind in (",", ";"):
            # Words with no @ are half of a name with an unquoted comma, as in Doe, Ann <...>.
            if ("@", "@") in pending and not in_brackets:
                addresses.append(_address(pending))
            if not in_brackets:
                pending.clear()
        elif kind != DAMAGE:
            pending.append(token)
    if in_brackets:
        addresses += [_address(pending[:]), ""]
    return addresses


def _address(tokens: list[Token]) -> str:
    kinds = [kind for kind, _ in tokens]
    if kinds.count("@") != 1 or any(kinds[i] == kinds[i - 1] == WORD for i in range(1, len(kinds))):
        return ""
    at = kinds.index("@")
    local, domain = ("".join(text for _, text in side) for side in (tokens[:at], tokens[at + 1 :]))
    # A quoted @ after the real one must not choose the domain.
    return "" if "@" in domain else canonical_address(f"{local}@{domain}")
