"""The keys that say which mail folders are ham and which are spam."""

from arcfilter.config.keys import Section


class Folders(Section):
    pass
