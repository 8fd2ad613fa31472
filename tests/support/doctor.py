"""Run `arcfilter doctor` and read its findings."""

import re

from tests.support.cli import arcfilter


class Report:
    """`faults`, `warnings` and `good` are lists of "topic text -> remedy"."""

    def __init__(self, *options, fault_status=1, **how):
        done = arcfilter("doctor", *options, status=None, **how)
        self.text = re.sub(r" +", " ", done.stdout.decode().replace("\n ", " "))
        self.faults, self.warnings, self.good = (
            re.findall(rf"(?m)^{level} (.*)", self.text) for level in ("FAULT", "warn", "ok")
        )
        status = fault_status if self.faults else 0
        assert done.returncode == status, self.text + done.stderr.decode()
        assert all(" -> " in line for line in self.faults + self.warnings), self.text

    def has_faults(self, *patterns):
        """These and no others, in this order."""
        assert len(self.faults) == len(patterns), self.text
        assert all(map(re.search, patterns, self.faults)), self.text
        return self

    def warns(self, pattern):
        assert any(re.search(pattern, line) for line in self.warnings), self.text
        return self
