"""Results go to stdout as Markdown, ready for the docs. Progress goes to stderr."""

import sys


class Targets:
    """Remembers whether any was missed."""

    exit_status = 0

    def check(self, met):
        """The text for the table's cell."""
        self.exit_status |= not met
        return "yes" if met else "**no**"


def print_table(headings, rows, labels=1):
    """The first `labels` columns are text, and the rest figures. Each row prints as it comes."""
    _print_row(headings)
    print("|" + "---|" * labels + "--:|" * (len(headings) - labels))
    for row in rows:
        _print_row(row)
    print(flush=True)


def note(text):
    print(text, file=sys.stderr, flush=True)


def _print_row(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
