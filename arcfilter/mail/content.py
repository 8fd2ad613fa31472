"""What a message holds once it is decoded."""


class Part:
    """One leaf of the MIME tree. Every field is present; what does not apply is empty."""

    __slots__ = (
        "content_type",
        "charset",
        "encoding",
        "filename",
        "size",
        "text",
        "links",
        "markup",
        "is_decoy",
    )

    def __init__(
        self,
        content_type: str,
        charset: str = "",
        encoding: str = "",
        filename: str = "",
        size: int = 0,
        text: str = "",
        links: str = "",
        markup: str = "",
    ) -> None:
        self.content_type = content_type  # lower case, such as "text/html"
        self.charset = charset  # the label as declared, lower case
        self.encoding = encoding  # the transfer encoding as declared, lower case
        self.filename = filename  # decoded and normalised
        self.size = size  # of an attachment: about its decoded bytes, whatever the line ends
        self.text = text  # what the reader sees, normalised
        self.links = links  # targets of href, src and the like, lower case, one a line
        self.markup = markup  # distinct tag names, and "hidden-text" if there was any
        self.is_decoy = False  # a plain alternative that says something else than the HTML shown


class Message:
    __slots__ = ("headers", "subject", "parts", "defects")

    def __init__(
        self, headers: dict[str, bytes], subject: str, parts: list[Part], defects: list[str]
    ) -> None:
        self.headers = headers  # lower-case name -> first value, unfolded, stripped, undecoded
        self.subject = subject  # decoded, NFKC, no invisible characters or filter tags; case kept
        self.parts = parts
        self.defects = defects  # short names of the damage met and the limits reached
