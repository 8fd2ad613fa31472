"""The keys that say which mail folders are ham and which are spam."""

from arcfilter.config.keys import Section, texts


class Folders(Section):
    ham = texts(
        (),
        "Folders, with their subfolders, that hold good mail whatever their names suggest. "
        "Write them as `train --dry-run` prints them; * and ? are wildcards.",
    )
    spam = texts((), 'Folders that hold spam, beside those named like "Junk".')
    ignore = texts((), "Folders to learn nothing from.")
