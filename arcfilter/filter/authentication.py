"""Read the site's own Authentication-Results header (RFC 8601). Verifies nothing itself."""

from __future__ import annotations

from arcfilter.config.addresses import canonical_domain
from arcfilter.filter.structured import DAMAGE, WORD, split_tokens, tokenize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from arcfilter.filter.structured import Token


def is_verified(domain: str, results: Iterable[str], authserv_id: str) -> bool:
    """Did mail from `domain` pass DMARC, or DKIM for that domain or one above it?

    `results` are the headers' values, top first. Only the first with the site's id counts:
    any below it may have come with the message.
    """
    for value in results:
        tokens = tokenize(value, ";=")
        if tokens and tokens[0][1].lower() == authserv_id.lower():
            methods = split_tokens(tokens, ";")[1:]
            return (DAMAGE, "") not in tokens and any(_vouches(m, domain) for m in methods)
    return False


def _vouches(tokens: list[Token], domain: str) -> bool:
    pairs = [
        (name[1].lower(), value[1].lower())
        for name, equals, value in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if (name[0], equals[0], value[0]) == (WORD, "=", WORD)
    ]
    if not pairs or pairs[0] != (tokens[0][1].lower(), "pass"):
        return False
    method = pairs[0][0].partition("/")[0]  # it may carry a version
    properties = dict(reversed(pairs))  # the first of each name stands
    if method == "dmarc":
        return canonical_domain(properties.get("header.from", "")) == domain
    if method != "dkim":
        return False
    identity = properties.get("header.i", "")
    signer = properties.get("header.d") or (identity.rpartition("@")[2] if "@" in identity else "")
    signer = canonical_domain(signer)
    # A signature from below the author's domain is left to DMARC, which knows the public suffixes.
    return signer == domain or ("." in signer and domain.endswith("." + signer))
