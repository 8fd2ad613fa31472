import codecs

import pytest
import webencodings
from webencodings.labels import LABELS

from arcfilter.mail.charsets import decode_text
from arcfilter.mail.labels import codec_for
from arcfilter.mail.message import read_message
from tests.support.reading import encoded_part, part, seen

# Where we choose a wider codec than the webencodings package does.
SUPERSETS = {"gbk": "gb18030", "euc_jp": "euc_jis_2004", "iso2022_jp": "iso2022_jp_ext"}
RUSSIAN = "новое расписание поездов на лето"
CHINESE = "我们公司可以为您提供发票，请和我联系"
JAPANESE = "明日の会議の資料をお送りします。"


def test_every_whatwg_label_has_its_codec():
    # Browsers refuse the "replacement" charsets; x-user-defined is not for text.
    for label in (k for k, name in LABELS.items() if name not in ("replacement", "x-user-defined")):
        theirs = webencodings.lookup(label).codec_info.name
        ours = codec_for(label).replace("ascii", "cp1252")
        assert codecs.lookup(ours).name == codecs.lookup(SUPERSETS.get(theirs, theirs)).name, label


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO_8859-2:1987", "iso8859_2", "żurawina"),
        ("'windows1250'", "cp1250", "šťáva"),
        ("3Dkoi8-u", "koi8_u", "їжак"),
        ("iso-8859-9", "cp1254", "“ağaç”"),
        ("tis-620", "cp874", "สวัสดี"),
        ("iso-8859-8-i", "iso8859_8", "שלום"),
        ("x-sjis", "cp932", "髙橋①"),
        ("big5", "big5hkscs", "嘅"),
        ("gb2312", "gbk", "联通"),
        ("gb2312", "gbk", "茅台"),
        ("gb2312", "gbk", "模式"),  # also valid UTF-8
        ("hz-gb-2312", "hz", "发票"),
        ("iso-2022-kr", "iso2022_kr", "주문"),
        ("iso-2022-jp", "iso2022_jp_ext", "ｶﾀｶﾅ"),
        ("unicode-1-1-utf-7", "utf_7", "gemüse"),
        ("utf-16", "utf_16_be", "no mark"),
        ("utf-16be", "utf_16_le", "wrong order"),
        ("utf-16", "utf_8", "not wide at all"),
        ("utf-32", "utf_32_be", "wide"),
        ("iso-8859-1", "utf_8", "contraseña"),
        ("gb2312", "utf_8", "发票"),
        ("iso-2022-jp", "utf_8", JAPANESE),
        ("iso-2022-jp", "cp932", JAPANESE),
        ("utf-8", "cp1252", "crème brûlée à la française"),
        ("us-ascii", "cp1252", "œuvre"),
        ("us-ascii", "iso2022_jp", JAPANESE),
        ("iso-8859-1", "koi8_r", RUSSIAN),
        ("utf-8", "cp1251", RUSSIAN),
        ("", "gbk", CHINESE),
        ("default", "big5", "我們公司可以為您提供發票，請和我聯絡"),
        ("", "euc_jp", JAPANESE),
        ("", "cp949", "안녕하세요 주문하신 상품이 발송되었습니다"),
        ("", "cp1252", "••••• «ÄÖÜ» äöüß ——— ©®™"),
    ],
)
def test_text_is_decoded_whatever_its_label(label, codec, text):
    assert decode_text(text.encode(codec), label) == text


@pytest.mark.parametrize("codec", ["utf_8", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"])
def test_byte_order_mark_outranks_the_label(codec):
    assert (
        seen(encoded_part("\ufeffjardín".encode(codec), "text/plain; charset=koi8-r")) == "jardín"
    )


@pytest.mark.parametrize("label", ["rot13", "unicode_escape", "punycode", "idna", "hex", "cp037"])
def test_sender_cannot_name_any_python_codec(label):
    message = read_message(part(b"plain \\x41 xn--caf-dma", f"text/plain; charset={label}"))
    assert message.parts[0].text == "plain \\x41 xn--caf-dma"
    assert message.defects == ["unknown-charset"]


def test_latin_1_footer_does_not_spoil_utf_8():
    data = "größere Bäume ".encode() + "café".encode("latin-1")
    assert decode_text(data, "utf-8") == "größere Bäume café"


def test_broken_escape_does_not_end_the_text():
    assert decode_text(b"\x1b.J\x1bN\x00 lantern", "iso-2022-jp-2").endswith("lantern")
    assert decode_text(b"+2AA- lantern", "utf-7").endswith("lantern")


def test_escape_does_not_turn_english_into_japanese():
    assert "cheap pills" in decode_text(b"\x1b$B cheap pills \x1b(B", "us-ascii")


def test_character_across_two_blocks_survives():
    assert decode_text(b"a" + "发票".encode("gbk") * 40_000, "gbk") == "a" + "发票" * 40_000


@pytest.mark.parametrize(
    ("label", "meta"),
    [
        ("", "<META CHARSET=iso-8859-7>"),
        ("us-ascii", "<meta http-equiv=Content-Type content='text/html; charset = iso-8859-7'>"),
        ("utf-8", "<meta name=x>" + " " * 5000 + '<meta charset="iso-8859-7"/>'),
        ("iso-8859-7", "<meta charset=koi8-r>"),
    ],
)
def test_meta_tag_counts_when_the_label_is_no_help(label, meta):
    raw = part(f"{meta}θάλασσα".encode("iso8859_7"), f'text/html; charset="{label}"')
    assert seen(raw) == "θάλασσα"


@pytest.mark.parametrize("label", ["utf-16le", "utf-16be"])
def test_chinese_characters_with_a_nul_do_not_swap_the_byte_order(label):
    assert decode_text("我们一起开会".encode(label), label) == "我们一起开会"


def test_a_meta_tag_that_names_no_charset_does_not_hide_the_next():
    metas = b'<meta name=keywords content="charset tools"><meta charset=iso-8859-2>'
    assert seen(part(metas + "zażółć gęślą".encode("iso-8859-2"), "text/html")) == "zażółć gęślą"
