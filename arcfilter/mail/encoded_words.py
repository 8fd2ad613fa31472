"""Header bytes to text."""


def decode_header(value: bytes, charset: str = "") -> str:
    text = value.decode("utf-8", "replace")
    if "=?" not in text:
        return text
    import email.header

    try:
        return str(email.header.make_header(email.header.decode_header(text)))
    except Exception:
        return text
