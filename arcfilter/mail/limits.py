"""Ceilings on everything that a sender controls. docs/reading-mail.md says what happens at each.

The body is measured with LF line ends and from its own start, so that a limit cuts a message at
the same place however it reached us.
"""

MAX_BODY_BYTES = 24 << 20
# Room for that body with CRLF line ends, after 16 MiB of headers. No later byte affects a score.
MAX_MESSAGE_BYTES = 2 * MAX_BODY_BYTES + (16 << 20)

MAX_HEADERS = 1000  # distinct names, besides those of headers.ALWAYS_KEPT
# Unfolded. Postfix shows a milter some 60,000 bytes of a header, and half of them may be folds.
MAX_HEADER_BYTES = 28 << 10
MAX_SUBJECT_CHARS = 8000
MAX_PARAMETERS = 100  # of one Content-Type or Content-Disposition

MAX_PARTS = 20_000  # containers count too, so this also bounds the depth
LAST_PARTS = 100  # past MAX_PARTS, this many are still read at the end of the message
MAX_ENCODED_DEPTH = 3  # containers that must be decoded, and so copied, before they can be split
MAX_ENCODED_BYTES = 8 << 20
MAX_BOUNDARY_GUESSES = 10
MAX_PART_HEADER_BYTES = 512 << 10  # the MIME headers of all parts
MAX_NAMES = 1000  # file names and nested subjects
MAX_NAME_BYTES = 64 << 10  # of them all
SHORT_HEADER_BYTES = 100  # what is read of each, once either sum of bytes is spent
MAX_NAME_CHARS = 1000

MAX_TEXT_PARTS = 1000  # half from each end of the message
MAX_PART_CHARS = 128 << 10  # of visible text
MAX_TEXT_CHARS = 512 << 10  # shared by the parts between the first two and the last two
MAX_BASE64_PADDINGS = 200_000

MAX_HTML_DEPTH = 128
MAX_LINKS = 2000  # distinct, of one part
MAX_LINK_BYTES = 500
MAX_MARKUP_TOKENS = 500  # distinct tag names of one part
MAX_STYLES = 10_000  # distinct styled elements of one message
MAX_STYLE_BYTES = 1 << 20  # of one message's style sheets and style attributes
