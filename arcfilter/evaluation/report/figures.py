"""Choose what the report plots, and caption it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from arcfilter.evaluation.measures import roc_curve
from arcfilter.evaluation.report import charts
from arcfilter.evaluation.report.charts import COLOURS, DASHES, Line
from arcfilter.evaluation.results import Result, costs_of

M_LABEL = "features (M)"


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: bytes


def tcr_plots(results: Sequence[Result]) -> list[Plot]:
    """The paper's Figure 2, one λ at a time, then its Figure 1. None if no learner has an M."""
    if not any(result.trial.settings.features for result in results):
        return []
    learners, costs = dict.fromkeys(result.trial.learner for result in results), costs_of(results)
    plots = []
    for cost in costs:
        lines = [_tcr_line(results, learner, cost, learner) for learner in learners]
        plots.append(Plot(f"λ = {cost:g}", charts.line_chart(lines, M_LABEL, "TCR")))
    if "nb" in learners and len(learners) > 1:
        lines = [
            _tcr_line(results, "nb", cost, f"λ = {cost:g}", dashes)
            for cost, dashes in zip(costs, cycle(DASHES))
        ]
        plots.append(Plot("Naive Bayes alone", charts.line_chart(lines, M_LABEL, "TCR")))
    return plots


def size_plot(featured: Sequence[Result], curves: dict[str, dict[int, Result]]) -> Plot:
    """`curves` has, for each learner that is an ensemble, its result by number of members."""
    lines = []
    for result in featured:
        curve = curves.get(result.trial.learner, {})
        errors = [100 * point.counts.error for point in curve.values() or [result]]
        lines.append(Line(result.trial.label, COLOURS[result.trial.learner], list(curve), errors))
    x_label = "members (K); for arc, rounds" if "arc" in curves else "members (K)"
    return Plot("Error against K", charts.line_chart(lines, x_label, "error (%)"))


def roc_plot(featured: Sequence[Result]) -> Plot:
    lines, marks = [], []
    for result in featured:
        label, colour, counts = result.trial.label, COLOURS[result.trial.learner], result.counts
        flagged, missed = 100 * np.array(roc_curve(result.scores, result.spam))
        lines.append(Line(label, colour, flagged.tolist(), missed.tolist()))
        point = [100 * counts.false_positives / counts.ham], [100 * (1 - counts.spam_recall)]
        marks.append(Line(label, colour, *point))
    half_a_message = 50 / counts.ham, 50 / counts.spam
    return Plot("ROC on log axes", charts.roc_chart(lines, marks, half_a_message))


def score_plots(featured: Sequence[Result]) -> list[Plot]:
    return [Plot(each.trial.label, charts.histogram(each.margins, each.spam)) for each in featured]


def _tcr_line(
    results: Sequence[Result], learner: str, cost: float, label: str, dashes: str = "-"
) -> Line:
    points = sorted(
        (result.trial.settings.features or 0, result.tcr)
        for result in results
        if (result.trial.learner, result.trial.cost) == (learner, cost)
    )
    cuts, tcrs = zip(*points, strict=True)
    return Line(label, COLOURS[learner], [cut for cut in cuts if cut], tcrs, dashes)
