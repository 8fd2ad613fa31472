"""The do-nothing pymilter: `python idle_milter.py SOCKET`.

It asks for the steps that arcfilter asks for (connect, sender, recipients, headers, body) and, like
arcfilter, replies to none of them. It keeps nothing, and accepts each message unchanged.
"""

import sys

import Milter


class Idle(Milter.Base):
    @Milter.noreply
    def connect(self, *peer):
        return Milter.CONTINUE

    @Milter.noreply
    def envfrom(self, *sender):
        return Milter.CONTINUE

    @Milter.noreply
    def envrcpt(self, *recipient):
        return Milter.CONTINUE

    @Milter.noreply
    def header(self, name, value):
        return Milter.CONTINUE

    @Milter.noreply
    def body(self, chunk):
        return Milter.CONTINUE

    def eom(self):
        return Milter.ACCEPT


if __name__ == "__main__":
    Milter.factory = Idle
    Milter.runmilter("idle", sys.argv[1])
