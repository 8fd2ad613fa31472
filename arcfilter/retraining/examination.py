"""Train a candidate if one is needed, and collect every reason not to promote it."""

from dataclasses import dataclass, field

from arcfilter.executor import Executor
from arcfilter.model.model import Model
from arcfilter.model_file import load_model
from arcfilter.retraining import gate, guards
from arcfilter.retraining.candidate import (
    Candidate,
    churn_after,
    score_among_peers,
    train_fully,
    train_quickly,
)
from arcfilter.retraining.incumbent import Incumbent, consult
from arcfilter.retraining.intake import Intake
from arcfilter.retraining.ledger import Ledger
from arcfilter.retraining.proposal import Proposal
from arcfilter.retraining.syllabus import Syllabus
from arcfilter.training.dataset import Floats


@dataclass(frozen=True)
class Finding:
    objections: list[str] = field(default_factory=list)
    candidate: Candidate | None = None  # None if the labels were refused, or nothing is new
    comparison: gate.Comparison | None = None


@dataclass(frozen=True)
class Examination:
    syllabus: Syllabus
    proposal: Proposal
    intake: Intake
    ledger: Ledger
    executor: Executor

    def run(self, model: Model | None, force: bool) -> Finding:
        """`model` is the live one, or None for the starter. `force` trains despite objections."""
        syllabus = self.syllabus
        course = self.ledger.course(model.id) if model else None
        objections = self._count_labels(model)
        is_trainable = min(syllabus.spam.sum(), (~syllabus.spam).sum()) >= guards.LEAST_OF_A_CLASS
        if not is_trainable or (objections and not force):
            return Finding(objections)
        if course and syllabus.repeats(course):
            return Finding(objections)
        live = self._consult(model) if model else None
        objections += self._ask_witnesses(live)
        if objections and not force:
            return Finding(objections)
        finding = self._train(live)
        return Finding(objections + finding.objections, finding.candidate, finding.comparison)

    def _count_labels(self, model: Model | None) -> list[str]:
        known = (self.ledger.course(model.id) if model else None) or self.ledger.last_course()
        ham, spam = (model.origin.get(name) if model else None for name in ("ham", "spam"))
        recorded = isinstance(ham, int) and isinstance(spam, int) and ham > 0 and spam > 0
        return [
            *(guards.relabelled(self.syllabus, known) if known else ()),
            *guards.filed_both_ways(self.syllabus, self.proposal.newly_both_ways),
            *guards.collapsed(self.syllabus, (ham or 0, spam or 0) if recorded else None),
        ]

    def _ask_witnesses(self, live: Incumbent | None) -> list[str]:
        objections = list(guards.swapped(self.syllabus, live or self._consult(load_model())))
        # It may be the live model that `train` was given the wrong way round.
        if objections and live and not live.course:
            return [] if guards.vouches(self.syllabus, self._consult(load_model())) else objections
        return objections

    def _consult(self, model: Model) -> Incumbent:
        course = self.ledger.course(model.id)
        return consult(model, course, self.syllabus, self.intake.places, self.executor)

    def _train(self, live: Incumbent | None) -> Finding:
        """The short cut may accept a candidate, but only a full training refuses one."""
        syllabus, executor = self.syllabus, self.executor
        churn = churn_after(syllabus, live)
        if live and churn is not None:
            candidate = train_quickly(syllabus, live, churn, executor)
            finding = self._judge(candidate, live, self._doubts(live, candidate.training.held_out))
            if not finding.objections:
                return finding
        candidate = train_fully(syllabus, live, executor)
        doubts = self._doubts(live, candidate.training.held_out)
        if doubts:
            doubts = self._doubts(live, score_among_peers(syllabus, executor))
        return self._judge(candidate, live, doubts)

    def _doubts(self, live: Incumbent | None, held_out: Floats) -> list[str]:
        floods = guards.flooded(self.syllabus, live, held_out) if live else ()
        return [*floods, *guards.unsound(self.syllabus, held_out)]

    def _judge(self, candidate: Candidate, live: Incumbent | None, doubts: list[str]) -> Finding:
        if not live:
            return Finding(doubts, candidate)
        objections = [*doubts, *gate.objections(self.syllabus, live, candidate)]
        trial = candidate.trial
        comparison = gate.compare(self.syllabus, live, trial) if trial else None
        return Finding(objections, candidate, comparison)
