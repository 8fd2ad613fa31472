"""Turn the bytes of one message into headers and decoded parts."""

from arcfilter.mail.content import Message, Part
from arcfilter.mail.encoded_words import decode_header
from arcfilter.mail.headers import split_message
from arcfilter.mail.normalise import normalise, unify
from arcfilter.mail.subject import strip_tags


def read_message(raw: bytes) -> Message:
    import email
    import html
    import re

    headers, _ = split_message(raw)
    parts = []
    for leaf in email.message_from_bytes(raw.replace(b"\r\n", b"\n")).walk():
        body = leaf.get_payload(decode=True)
        if not isinstance(body, bytes):
            continue
        part = Part(leaf.get_content_type(), leaf.get_content_charset() or "")
        part.encoding = str(leaf.get("content-transfer-encoding", "")).lower().strip()
        part.filename = normalise(leaf.get_filename() or "")
        parts.append(part)
        if leaf.get_content_maintype() not in ("text", "multipart"):
            part.size = len(body)
            continue
        try:
            text = body.decode(part.charset or "utf-8")
        except (LookupError, ValueError):
            text = body.decode("latin-1")
        if part.content_type == "text/html":
            links = re.findall(r"""(?i)(?:href|src)=["']?([^\s"'>]+)""", text)
            part.links = "\n".join(links).lower()
            part.markup = " ".join(re.findall(r"<([a-zA-Z]+)", text)).lower()
            text = html.unescape(re.sub(r"<[^<>]*>", " ", text))
        part.text = normalise(text).strip()
    subject = strip_tags(unify(decode_header(headers.get("subject", b""))))
    return Message(headers, subject, parts, [])


def visible_text(message: Message) -> str:
    pieces = [normalise(message.subject)]
    for part in message.parts:
        pieces += part.text, part.filename
    return "\n".join(filter(None, pieces))
