"""Any body decodes under any transfer encoding, and a sound one exactly."""

import base64
import quopri

from arcfilter.mail.transfer import decode_body

SEEDS = [b"QSBk ! YW5=\nkZQ==\n\n-- \nA list footer", b"a=  \nb==41=ZZ", b"begin 644 a\n#86)C\n`\n"]
WORDS = [b"=", b"=\n", b"\n\n", b"= \n", b"--", b"://"]


def check(data):
    for encoding in ("base64", "quoted-printable", "x-uuencode"):
        assert len(decode_body(data, encoding, [])) <= 2 * len(data) + 64
    encoded = base64.encodebytes(data)
    assert decode_body(encoded, "base64", []) == data
    assert decode_body(encoded.rstrip(b"=\n"), "base64", []) == data
    assert decode_body(encoded * 2, "base64", []) == data * 2
    lines = data.replace(b"\r", b"")
    assert decode_body(quopri.encodestring(lines, quotetabs=True), "quoted-printable", []) == lines
