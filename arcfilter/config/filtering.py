"""The keys that decide a verdict and how it is stated."""

from arcfilter.config.keys import Section, choice, number


class Actions(Section):
    spam = choice("tag", ("tag", "quarantine", "hold", "reject"), "What happens to spam.")
    reject_above = number(10.0, "Points from which spam is rejected; below, it is tagged.", 5.0)


class Headers(Section):
    pass


class Senders(Section):
    pass
