"""What the training state knows of each distinct message: its features, and perhaps a copy."""

import sqlite3
import sys
import zlib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

import msgpack

from arcfilter.mail.limits import MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    from arcfilter.features.sets import Features


class Known(NamedTuple):
    """What reading a file showed, so that it need not be read again."""

    sample: int | None
    verdict: bool | None
    skipped: str | None  # why there is no sample


class Samples:
    def __init__(self, database: sqlite3.Connection, feature_set: tuple[str, int]) -> None:
        self._database = database
        self.feature_set = feature_set
        self._feature_name = "{} {} {}".format(*feature_set, sys.byteorder)
        query = "SELECT sample FROM features WHERE feature_set = ?"
        # The samples whose features are of the current version.
        self.extracted: set[int] = {s for (s,) in database.execute(query, (self._feature_name,))}

    def commit(self) -> None:
        self._database.commit()

    def find(self, fingerprint: bytes) -> int | None:
        query = "SELECT id FROM samples WHERE fingerprint = ?"
        row = self._database.execute(query, (fingerprint,)).fetchone()
        return row[0] if row else None

    def add(self, fingerprint: bytes) -> int:
        sample = self.find(fingerprint)
        if sample is None:
            insert = "INSERT INTO samples (fingerprint) VALUES (?)"
            sample = self._database.execute(insert, (fingerprint,)).lastrowid
        assert sample is not None
        return sample

    def known_files(self) -> dict[bytes, Known]:
        rows = self._database.execute("SELECT key, sample, verdict, skipped FROM sightings")
        return {
            key: Known(sample, None if verdict is None else bool(verdict), skipped)
            for key, sample, verdict, skipped in rows
        }

    def note_file(self, key: bytes, known: Known) -> None:
        self._database.execute("REPLACE INTO sightings VALUES (?, ?, ?, ?)", (key, *known))

    def put_features(self, sample: int, features: "Features") -> None:
        row = sample, self._feature_name, msgpack.packb(features)
        self._database.execute("REPLACE INTO features VALUES (?, ?, ?)", row)
        self.extracted.add(sample)

    def features(self, sample: int) -> "Features":
        query = "SELECT channels FROM features WHERE sample = ?"
        return tuple(msgpack.unpackb(self._database.execute(query, (sample,)).fetchone()[0]))

    def copied(self) -> set[int]:
        """The samples that have a copy, or had one that has expired."""
        return {sample for (sample,) in self._database.execute("SELECT sample FROM copies")}

    def put_copy(self, sample: int, raw: bytes, now: float) -> None:
        row = sample, now, zlib.compress(raw[:MAX_MESSAGE_BYTES])
        self._database.execute("REPLACE INTO copies VALUES (?, ?, ?)", row)

    def copy(self, sample: int) -> bytes | None:
        query = "SELECT message FROM copies WHERE sample = ? AND message IS NOT NULL"
        row = self._database.execute(query, (sample,)).fetchone()
        return zlib.decompress(row[0]) if row else None

    def trim_copies(self, wanted: Collection[int], made_after: float) -> None:
        self._delete("copies", "sample", self.copied().difference(wanted))
        expire = "UPDATE copies SET message = NULL WHERE made <= ? AND message IS NOT NULL"
        self._database.execute(expire, (made_after,))

    def drop_others(self, samples: Collection[int], files: Collection[bytes]) -> None:
        """Forget every message and file but these."""
        stored = {sample for (sample,) in self._database.execute("SELECT id FROM samples")}
        dropped = stored.difference(samples)
        self._delete("samples", "id", dropped)
        self._delete("features", "sample", dropped)
        self.extracted -= dropped
        keys = {key for (key,) in self._database.execute("SELECT key FROM sightings")}
        self._delete("sightings", "key", keys.difference(files))

    def _delete(self, table: str, column: str, values: Iterable[object]) -> None:
        statement = f"DELETE FROM {table} WHERE {column} = ?"
        self._database.executemany(statement, ((value,) for value in values))
