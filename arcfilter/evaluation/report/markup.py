"""Build HTML in which text stays text: whatever is not Markup is escaped on its way in."""

import html
from base64 import b64encode

from arcfilter.printable import printable

# Nothing may be fetched or run, even if some text did get through unescaped.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light; --line: #dcdfe3; --faint: #59636e; --wash: #f5f6f8 }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 70rem; padding: 1.5rem 1rem 4rem; color: #1f2328;
  background: #fff; font: 16px/1.5 system-ui, sans-serif }
h1 { font-size: 1.7rem; line-height: 1.2; margin: .5rem 0 }
h2 { font-size: 1.25rem; margin: 2.5rem 0 .5rem; padding-bottom: .25rem;
  border-bottom: 1px solid var(--line) }
h3 { font-size: 1rem; margin: 1.5rem 0 .5rem }
p { margin: .5rem 0; max-width: 52rem; overflow-wrap: anywhere }
a { color: #0060a0 }
nav { display: flex; flex-wrap: wrap; gap: .25rem 1.25rem; margin: 1rem 0 }
.note { color: var(--faint); font-size: .875rem }
.cards, .pair, .trio { display: grid; gap: 1rem 1.5rem; margin: 1rem 0 }
.cards { grid-template-columns: repeat(auto-fill, minmax(min(15rem, 100%), 1fr)); gap: 1rem }
.pair { grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)) }
.trio { grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)) }
.card { background: var(--wash); border-radius: .5rem; padding: .75rem 1rem }
.card h3, .card p { margin: 0 }
.big { font-size: 1.6rem; font-weight: 600 }
figure { margin: 0 }
figcaption { font-weight: 600 }
img { width: 100%; max-width: 36rem; height: auto }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .65rem; text-align: right; white-space: nowrap }
th { border-bottom: 2px solid var(--line) }
td:first-child, th:first-child { position: sticky; left: 0; background: inherit }
tr { background: #fff }
tbody tr:nth-child(even) { background: var(--wash) }
.text { text-align: left }
summary { cursor: pointer; font-weight: 600; padding: .5rem 0 }
details h3 { margin-top: .5rem }
ol { list-style: none; margin: 0; padding: 0 }
li { border-top: 1px solid var(--line); padding: .6rem 0; overflow: hidden }
li p { margin: 0 0 .2rem }
.evidence { display: flex; flex-wrap: wrap; gap: .25rem; font-size: .8rem }
.evidence span { border-radius: .25rem; padding: 0 .4rem }
.evidence bdi { font-weight: 600 }
.spam { background: #fde6d6 }
.ham { background: #dcecf7 }
"""


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, *content: str, **attributes: str) -> Markup:
    """Write `class_` for the attribute "class"."""
    pairs = "".join(f' {key.rstrip("_")}="{_escape(value)}"' for key, value in attributes.items())
    end = "" if name == "img" else f"</{name}>"
    return Markup(f"<{name}{pairs}>{''.join(map(_escape, content))}{end}")


def image(svg: bytes, description: str) -> Markup:
    return tag("img", src=f"data:image/svg+xml;base64,{b64encode(svg).decode()}", alt=description)


def document(title: str, *body: Markup) -> str:
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            tag("title", title),
            f"<style>{_STYLE}</style>\n</head>\n<body>",
            *body,
            "</body>\n</html>\n",
        ]
    )


def _escape(text: str) -> str:
    return text if isinstance(text, Markup) else html.escape(printable(text))
