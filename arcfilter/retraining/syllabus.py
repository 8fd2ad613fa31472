"""Tonight's training set, as arrays with a row for each message, in arrival order."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from arcfilter.retraining.labels import Label, Trust
from arcfilter.retraining.ledger import LESSON, Course
from arcfilter.retraining.samples import Samples
from arcfilter.retraining.selection import weigh
from arcfilter.training.builder import DatasetBuilder
from arcfilter.training.dataset import Bools, Dataset, Floats
from arcfilter.training.settings import Settings
from arcfilter.version import VERSION


@dataclass(frozen=True)
class Syllabus:
    store: Samples
    samples: NDArray[np.int64]
    labels: list[Label]
    settings: Settings
    tag_only: str

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def spam(self) -> Bools:
        return np.array([label.spam for label in self.labels], bool)

    @cached_property
    def weight(self) -> Floats:
        return weigh(self.labels)

    @cached_property
    def unconfirmed(self) -> Bools:
        """Rows whose label no person gave, and which may only repeat a model's mistake."""
        return np.array([label.trust <= Trust.UNCHALLENGED for label in self.labels], bool)

    @cached_property
    def dataset(self) -> Dataset:
        """Built only if something is to be trained or scored."""
        builder = DatasetBuilder(self.store.feature_set)
        rows = zip(self.samples.tolist(), self.spam.tolist(), self.weight.tolist(), strict=True)
        for sample, spam, weight in rows:
            builder.add(self.store.features(sample), spam, weight)
        return builder.build()

    @cached_property
    def recipe(self) -> str:
        return json.dumps([VERSION, self.store.feature_set, asdict(self.settings), self.tag_only])

    def course(self, held_out: Floats, churn: int) -> Course:
        lessons = np.zeros(len(self), LESSON)
        lessons["sample"], lessons["spam"] = self.samples, self.spam
        lessons["weight"], lessons["held_out"] = self.weight, held_out
        return Course(lessons, self.recipe, churn)

    def relabelled(self, course: Course) -> Bools:
        places = course.places(self.samples)
        return np.asarray((places >= 0) & (course.lessons["spam"][places] != self.spam))

    def changes(self, course: Course) -> tuple[int, int, int]:
        """How many messages were added, dropped and relabelled since `course`."""
        known = int((course.places(self.samples) >= 0).sum())
        return len(self) - known, len(course.lessons) - known, int(self.relabelled(course).sum())

    def repeats(self, course: Course) -> bool:
        """Whether training would only teach the same again."""
        if course.recipe != self.recipe or any(self.changes(course)):
            return False
        return np.allclose(course.lessons["weight"][course.places(self.samples)], self.weight)
