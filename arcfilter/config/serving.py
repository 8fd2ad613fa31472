"""The keys of the daemon."""

from arcfilter.config.keys import Section


class Serve(Section):
    pass
