import base64
import binascii

import pytest

from arcfilter.mail.transfer import decode_body

TEXT = b"The porcupine met a nightingale by the boathouse, and they talked about watermelons."
ENCODED = base64.encodebytes(TEXT)


def decoded(data, encoding="base64"):
    return decode_body(data, encoding, [])


@pytest.mark.parametrize(
    "data",
    [
        ENCODED.replace(b"\n", b"\n\n"),
        ENCODED.replace(b"\n", b"  \n\t"),
        ENCODED.replace(b"\n", b"\n-- \n"),
        ENCODED.replace(b"G", b"G\xe9!\0"),
        ENCODED + b"====\n",
        ENCODED[:5] + b"=" + ENCODED[5:],
        ENCODED + b"Q",
        b" ".join(ENCODED[at : at + 4] for at in range(0, len(ENCODED), 4)),
        b"\n\n".join(ENCODED[at : at + 3] for at in range(0, len(ENCODED), 3)),
        b"".join(base64.b64encode(bytes([letter])) for letter in TEXT),
        b"".join(base64.encodebytes(TEXT[at : at + 5]) for at in range(0, len(TEXT), 5)),
    ],
)
def test_damaged_base64_is_read_whole(data):
    assert decoded(data) == TEXT


@pytest.mark.parametrize("cut", [0, 1, 2])
@pytest.mark.parametrize(
    "footer",
    [
        b"\n______________\nCooks list\ncooks@lists.example.org",
        b"-- \nSent From My Phone",
        b"To unsubscribe, see https://example.org/u?k=aB3dE5gH7jK9mN1pQ\nThanks",
        b"\nTHIS MESSAGE IS CONFIDENTIAL",
        b"\nUnsubscribe",
        b"--NextPart0NextPart1--\n\nThis list is run by volunteers",
        "\nСписок рассылки".encode(),
    ],
)
def test_footer_after_base64_is_text(footer, cut):
    text = TEXT[: len(TEXT) - cut]
    assert decoded(base64.encodebytes(text) + footer).split() == text.split() + footer.split()


@pytest.mark.parametrize("count", [1, 200])
def test_text_that_was_never_encoded_is_read_as_it_is(count):
    assert decoded((TEXT + b"\n") * count).split() == TEXT.split() * count


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"wood= \t\npecker=", b"woodpecker"),
        (b"=c3=A9=3D41", b"\xc3\xa9=41"),
        (b"x = y =Z1 =4", b"x = y =Z1 =4"),
        (b"a==41 ===42 b==\nc", b"a=A ==B b=c"),
        (b"under_score", b"under_score"),
    ],
)
def test_quoted_printable_reads_on_past_bad_escapes(data, text):
    assert decoded(data, "quoted-printable") == text


def test_uuencoded_body_is_decoded():
    lines = binascii.b2a_uu(TEXT[:45]) + binascii.b2a_uu(TEXT[45:])
    assert decoded(b"begin 644 note.txt\n" + lines + b"`\nend\n", "x-uuencode") == TEXT


def test_unknown_encoding_is_read_as_it_is():
    defects = []
    assert (decode_body(TEXT, "8-bits", defects), defects) == (TEXT, ["unknown-encoding"])


@pytest.mark.parametrize(
    "footer",
    [
        b"This mail was scanned.\nMessage-ID: <a1B2c3D4e5F6g7@mx1.example.org>",
        b"Sent by the R2D2 owners club with key x9Fq2Lm7Zt",
    ],
)
def test_a_footer_with_a_key_in_it_is_still_text(footer):
    assert decoded(ENCODED + b"\n" + footer).split() == (TEXT + b" " + footer).split()


def test_short_base64_with_spaces_is_not_taken_for_prose():
    assert decoded(b"YXBw bGVz IHRv IHRo ZQ==") == b"apples to the"
