"""Run arcfilter, bogofilter, rspamd's Bayes and a linear SVM on five protocols, and print a table.

    python -m benchmarks.accuracy [--plot docs/img/roc.svg] [--scores FOLDER]

support/protocols.py defines the protocols. Exits 1 if arcfilter misses a target.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from arcfilter.evaluation.measures import roc_curve
from arcfilter.evaluation.report.charts import Line, roc_chart
from benchmarks.support.corpora import add_thin_option
from benchmarks.support.filters import Arcfilter, Bogofilter, Outcome, run_splits
from benchmarks.support.protocols import PROTOCOLS, add_protocol_option, splits
from benchmarks.support.rspamd import Rspamd
from benchmarks.support.svm import Svm
from benchmarks.support.tables import note, print_table

FILTERS = {"arcfilter": Arcfilter, "bogofilter": Bogofilter, "svm": Svm, "rspamd": Rspamd}
COLOURS = {"arcfilter": "#009e73", "bogofilter": "#0072b2", "svm": "#e69f00", "rspamd": "#cc79a7"}
MOST_MISRANKED = {
    "sa-cv": 0.018,
    "sa-time": 0.45,
    "sa-small": 0.90,
    "sa-nightly": 0.075,
    "ling": 0.010,
}
NIGHTLY_MOST_FALSE_POSITIVES, NIGHTLY_MOST_MISSED = 6, 100
HEADINGS = ("protocol (ham / spam)", "filter", "(1−AUC)%", "missed % at 0.1% FP")
HEADINGS += ("missed % at 1% FP", "fp / fn")


def measure(name, protocol, args):
    """Saved scores stand in for a peer's run. arcfilter's go stale, so they do only when asked."""
    saved = args.scores and args.scores / f"{name}.{protocol}.every-{args.thin}.npz"
    if saved and saved.exists() and (name != "arcfilter" or args.reuse_arcfilter):
        with np.load(saved) as arrays:
            return Outcome(**arrays)
    note(f"running {name} on {protocol}")
    outcome = run_splits(FILTERS[name], splits(protocol, args.thin))
    if saved:
        args.scores.mkdir(parents=True, exist_ok=True)
        np.savez(saved, **outcome._asdict())
    return outcome


def table_rows(results):
    for protocol, outcomes in results.items():
        for place, (name, outcome) in enumerate(outcomes.items()):
            counts = outcome.counts()
            yield (
                "" if place else f"{protocol} ({counts.ham:,} / {counts.spam:,})",
                name,
                f"{outcome.misranked():.4f}",
                f"{outcome.missed(0.001):.2f}",
                f"{outcome.missed(0.01):.2f}",
                f"{counts.false_positives} / {counts.false_negatives}",
            )


def draw(outcomes, path):
    """A dot marks each filter's default threshold."""
    lines, marks = [], []
    for name, outcome in outcomes.items():
        flagged, missed = roc_curve(outcome.scores, outcome.spam)
        counts = outcome.counts()
        mark = 100 * counts.false_positives / counts.ham, 100 * counts.false_negatives / counts.spam
        lines.append(Line(name, COLOURS[name], 100 * flagged, 100 * missed))
        marks.append(Line(name, COLOURS[name], mark[:1], mark[1:]))
    path.write_bytes(roc_chart(lines, marks, (50 / counts.ham, 50 / counts.spam)))


def missed_targets(protocol, outcome):
    if outcome.misranked() > MOST_MISRANKED[protocol]:
        yield f"{protocol}: (1−AUC)% is over {MOST_MISRANKED[protocol]}"
    if protocol == "sa-nightly":
        if outcome.counts().false_positives > NIGHTLY_MOST_FALSE_POSITIVES:
            yield f"{protocol}: over {NIGHTLY_MOST_FALSE_POSITIVES} false positives"
        if outcome.counts().false_negatives > NIGHTLY_MOST_MISSED:
            yield f"{protocol}: over {NIGHTLY_MOST_MISSED} spam missed"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--filter", action="append", choices=FILTERS, help="repeatable")
    add_protocol_option(parser)
    add_thin_option(parser)
    parser.add_argument("--scores", type=Path, help="save scores here, and reuse the peers'")
    parser.add_argument("--reuse-arcfilter", action="store_true", help="reuse its scores too")
    parser.add_argument("--plot", type=Path, help="draw ROC curves in this SVG file")
    parser.add_argument("--plot-protocol", choices=PROTOCOLS, default="sa-nightly")
    args = parser.parse_args()
    if args.plot and args.plot_protocol not in (args.protocol or PROTOCOLS):
        parser.error(f"--plot needs --protocol {args.plot_protocol}, or another --plot-protocol")
    return args


def main():
    args = parse_arguments()
    results = {
        protocol: {name: measure(name, protocol, args) for name in args.filter or FILTERS}
        for protocol in args.protocol or PROTOCOLS
    }
    print_table(HEADINGS, table_rows(results), labels=2)
    if args.plot:
        draw(results[args.plot_protocol], args.plot)
    missed = [
        miss
        for protocol, outcomes in results.items()
        if "arcfilter" in outcomes and args.thin == 1
        for miss in missed_targets(protocol, outcomes["arcfilter"])
    ]
    if missed:
        sys.exit("\n".join(["Below target:", *missed]))


if __name__ == "__main__":
    main()
