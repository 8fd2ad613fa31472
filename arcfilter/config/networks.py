"""IP addresses and networks as numbers, with IPv4 mapped into IPv6 so that one test serves both.

Not the ipaddress module, whose import every --stdin start would pay for.
"""

_BITS = 128
_IPV4_BITS = 32
_IPV4_MAPPED = 0xFFFF << _IPV4_BITS


def parse_address(text: str) -> int:
    """Raises ValueError."""
    from _socket import AF_INET, AF_INET6, inet_pton

    try:
        if ":" in text:
            return int.from_bytes(inet_pton(AF_INET6, text), "big")
        return _IPV4_MAPPED | int.from_bytes(inet_pton(AF_INET, text), "big")
    except OSError:
        raise ValueError(text) from None


def parse_network(text: str) -> range:
    """The addresses of "192.0.2.0/24", "2001:db8::/32" or one host. Raises ValueError."""
    address, slash, length = text.partition("/")
    address = address.removeprefix("[").removesuffix("]")  # as Postfix's mynetworks spells IPv6
    width = _BITS if ":" in address else _IPV4_BITS
    if slash and not (length.isascii() and length.isdigit() and int(length) <= width):
        raise ValueError(text)
    size = 1 << (width - int(length)) if slash else 1
    first = parse_address(address)
    if first % size:
        # 192.0.2.7/24 may mean the host or its network, and a wrong guess exempts strangers.
        raise ValueError(text)
    return range(first, first + size)
