"""The keys of the quarantine."""

from arcfilter.config.keys import Section


class Quarantine(Section):
    pass
