"""Split a message into its headers and its body."""


def split_message(raw: bytes) -> tuple[dict[str, bytes], int]:
    headers: dict[str, bytes] = {}
    at = raw.find(b"\n") + 1 if raw.startswith(b"From ") else 0
    while at < len(raw):
        end = raw.find(b"\n", at) + 1 or len(raw)
        if raw[at:end] in (b"\n", b"\r\n"):
            return headers, end
        name, colon, _ = raw[at:end].partition(b":")
        if not colon or b" " in name or not name.isascii():
            break
        while raw[end : end + 1] in (b" ", b"\t"):
            end = raw.find(b"\n", end) + 1 or len(raw)
        value = raw[at + len(name) + 1 : end].replace(b"\r", b"").replace(b"\n", b"")
        headers.setdefault(name.decode().lower(), value.strip())
        at = end
    return headers, at
