"""One spelling for a mail address or domain, so that a list entry and a header compare equal."""

MAX_DOMAIN_LENGTH = 253
_NOT_IN_A_LOCAL_PART = frozenset(' "(),:;<>@[\\]*')


def canonical_domain(domain: str) -> str:
    """Lower case, ASCII and without the final dot; empty if it is not a domain name."""
    if len(domain) > MAX_DOMAIN_LENGTH:
        return ""
    if not domain.isascii():
        try:
            domain = domain.encode("idna").decode("ascii")
        except UnicodeError:
            return ""
    domain = domain.lower().removesuffix(".")
    labels = domain.replace("-", "x").replace("_", "x").split(".")
    return domain if all(label.isalnum() for label in labels) else ""


def canonical_address(address: str) -> str:
    """Empty unless it is a local part, an @ and a domain name."""
    local, _, domain = address.rpartition("@")
    domain = canonical_domain(domain)
    return f"{local.lower()}@{domain}" if local and domain else ""


def canonical_entry(entry: str) -> str:
    """An address, or a domain with or without a leading @; empty for anything else."""
    local, _, domain = entry.strip().rpartition("@")
    if not local:
        return canonical_domain(domain)
    return canonical_address(entry.strip()) if _NOT_IN_A_LOCAL_PART.isdisjoint(local) else ""
