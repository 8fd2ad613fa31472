"""The keys of the nightly retraining."""

from arcfilter.config.keys import Section


class Retrain(Section):
    pass
