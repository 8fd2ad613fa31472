"""The reader's three hot loops, from the kernel if it is built and from their twins if not."""

from arcfilter.kernel.loader import COMPILED

__all__ = ["find_delimiter", "scan_headers", "scan_html"]

if COMPILED:
    from arcfilter.kernel._native import find_delimiter, scan_headers, scan_html
else:
    from arcfilter.mail.html_twin import scan_html
    from arcfilter.mail.lines_twin import find_delimiter, scan_headers
