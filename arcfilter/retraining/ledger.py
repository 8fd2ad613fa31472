"""The labels' part of the training state: filings, reports, and what each model learned."""

import os
import sqlite3
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arcfilter.retraining.labels import Filing, Report, Trust
from arcfilter.state.history import KEPT_MODELS

Filings = dict[tuple[int, str], Filing]  # by sample and account
Reports = dict[int, Report]

# One for each message that a model learned. `held_out` is from a model that had not seen it.
LESSON = np.dtype([("sample", "<i8"), ("spam", "?"), ("weight", "<f8"), ("held_out", "<f8")])


@dataclass(frozen=True)
class Course:
    """What one model learned."""

    lessons: NDArray[np.void]
    recipe: str  # the settings, features and release
    churn: int  # lessons added, dropped or changed since all were cross-validated together

    def places(self, samples: NDArray[np.int64]) -> NDArray[np.intp]:
        """For each sample, its place among the lessons, or -1."""
        order = np.argsort(self.lessons["sample"])
        found = np.searchsorted(self.lessons["sample"], samples, sorter=order)
        places = order[np.minimum(found, len(order) - 1)]
        return np.where(self.lessons["sample"][places] == samples, places, -1)


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        rows = database.execute("SELECT * FROM filings")
        self.filings: Filings = {
            (sample, os.fsdecode(account)): Filing(
                bool(spam), Trust(trust), arrival, moved, bool(both_ways), gone
            )
            for sample, account, spam, trust, arrival, moved, both_ways, gone in rows
        }
        self.reports: Reports = {
            sample: Report(bool(spam), time, user)
            for sample, spam, time, user in database.execute("SELECT * FROM reports")
        }

    def replace(self, filings: Filings, reports: Reports) -> None:
        """Write the difference. The caller commits."""
        run = self._database.executemany
        run(
            "DELETE FROM filings WHERE sample = ? AND account = ?",
            ((sample, os.fsencode(account)) for sample, account in self.filings.keys() - filings),
        )
        run(
            "REPLACE INTO filings VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (sample, os.fsencode(account), *filing)
                for (sample, account), filing in filings.items()
                if self.filings.get((sample, account)) != filing
            ),
        )
        run("DELETE FROM reports WHERE sample = ?", ((s,) for s in self.reports.keys() - reports))
        run(
            "REPLACE INTO reports VALUES (?, ?, ?, ?)",
            ((s, *report) for s, report in reports.items() if self.reports.get(s) != report),
        )
        self.filings, self.reports = filings, reports

    def course(self, model_id: str) -> Course | None:
        """None for a model that retrain did not make."""
        return self._course("WHERE id = ?", model_id)

    def last_course(self) -> Course | None:
        return self._course("ORDER BY number DESC LIMIT 1")

    def put_course(self, model_id: str, course: Course, kept_ids: set[str]) -> None:
        """Also drops the courses of models that can no longer become live."""
        self._database.execute(
            "REPLACE INTO models (id, recipe, churn, lessons) VALUES (?, ?, ?, ?)",
            (model_id, course.recipe, course.churn, course.lessons.tobytes()),
        )
        query = "SELECT id FROM models ORDER BY number DESC LIMIT -1 OFFSET ?"
        for (old,) in self._database.execute(query, (KEPT_MODELS,)).fetchall():
            if old not in kept_ids:
                self._database.execute("DELETE FROM models WHERE id = ?", (old,))

    def _course(self, clause: str, *values: str) -> Course | None:
        query = f"SELECT lessons, recipe, churn FROM models {clause}"
        row = self._database.execute(query, values).fetchone()
        return Course(np.frombuffer(row[0], LESSON), row[1], row[2]) if row else None
