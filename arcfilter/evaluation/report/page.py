"""Results in, one self-contained HTML page out: no scripts, and nothing to fetch."""

from collections.abc import Sequence

from arcfilter.evaluation import summary
from arcfilter.evaluation.experiment import Experiment
from arcfilter.evaluation.report import figures
from arcfilter.evaluation.report.markup import Markup, document, image, tag
from arcfilter.evaluation.report.mistakes import MOST_MISTAKES, Mistake, worst_mistakes
from arcfilter.evaluation.report.sizes import size_curves
from arcfilter.evaluation.results import Result, best_results
from arcfilter.executor import Executor
from arcfilter.printable import printable
from arcfilter.training.corpus import Corpus, Origin
from arcfilter.version import VERSION

_TITLE = "arcfilter evaluation"
_LONGEST_LINE, _LONGEST_FEATURE = 160, 48
_PATHS_SHOWN = 3


def render_report(
    experiment: Experiment,
    results: Sequence[Result],
    corpus: Corpus,
    executor: Executor,
    beside_paper: bool,
) -> str:
    """The results must hold their models. Each learner is shown at its best M for the first λ."""
    cost = results[0].trial.cost
    featured = [result for result in best_results(results) if result.trial.cost == cost]
    tested = [corpus.origins[row] for row in experiment.split.tested.tolist()]
    sections = {
        "TCR against M": _tcr_section(results),
        "Ranking and size": _ranking_section(experiment, featured, executor),
        "Scores": _score_section(featured),
        "Tables": _table_section(results, featured, beside_paper),
        "Worst mistakes": _mistake_section(featured, tested),
    }
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    return document(
        _TITLE,
        tag("h1", _TITLE),
        *map(_note, [_mail_line(corpus), *summary.describe_run(experiment.split, results)]),
        tag("div", *map(_card, featured), class_="cards"),
        *_best_m_note(results),
        tag("nav", *(tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items())),
        *(
            tag("section", tag("h2", title), *content, id=anchors[title])
            for title, content in sections.items()
        ),
        _note(f"Made by arcfilter {VERSION}."),
    )


def _mail_line(corpus: Corpus) -> str:
    paths = list(dict.fromkeys(folder.path for folder in corpus.folders if folder.count))
    more = f" and {len(paths) - _PATHS_SHOWN} more" if len(paths) > _PATHS_SHOWN else ""
    return f"Mail: {', '.join(paths[:_PATHS_SHOWN])}{more}."


def _best_m_note(results: Sequence[Result]) -> list[Markup]:
    if len(best_results(results)) == len(results):
        return []
    cost = results[0].trial.cost
    return [_note(f"Each learner is shown at its best M for λ = {cost:g}, which flatters it.")]


def _card(result: Result) -> Markup:
    counts = result.counts
    return tag(
        "div",
        tag("h3", result.trial.label),
        tag(
            "p",
            tag("span", f"TCR {summary.number(result.tcr)}", class_="big"),
            f" at λ = {result.trial.cost:g}",
        ),
        tag("p", f"{counts.false_positives:,} of {counts.ham:,} ham flagged"),
        tag("p", f"{counts.false_negatives:,} of {counts.spam:,} spam missed"),
        class_="card",
    )


def _tcr_section(results: Sequence[Result]) -> list[Markup]:
    plots = figures.tcr_plots(results)
    if not plots:
        return [_note("arc has no M. For this plot, add --learner nb --features 50,200,700.")]
    note = (
        "TCR is the cost of having no filter over the cost of this one's mistakes, with a false "
        "positive counted λ times. Higher is better."
    )
    return [_note(note), _plots(plots)]


def _ranking_section(
    experiment: Experiment, featured: Sequence[Result], executor: Executor
) -> list[Markup]:
    plots = [figures.roc_plot(featured)]
    note = "Lower is better. On the ROC, a dot marks the threshold, and zero is drawn at the edge."
    if curves := size_curves(experiment, featured, executor):
        plots.append(figures.size_plot(featured, curves))
        note += " Each K is a run of its own."
    return [_note(note), _plots(plots)]


def _score_section(featured: Sequence[Result]) -> list[Markup]:
    note = (
        "Ham to the right of the threshold was flagged, and spam to the left was missed. "
        "The outer bars also hold all that lies beyond them."
    )
    return [_note(note), _plots(figures.score_plots(featured))]


def _table_section(
    results: Sequence[Result], featured: Sequence[Result], beside_paper: bool
) -> list[Markup]:
    content = []
    for table in summary.main_tables(results, beside_paper):
        content += [tag("h3", table.title), _table(table), _note(table.note)]
    folded = {"Per fold": summary.fold_table(featured)}
    if beside_paper:
        folded["Every M"] = summary.measures_table(results)
    return content + [
        tag("details", tag("summary", title), _table(table)) for title, table in folded.items()
    ]


def _mistake_section(featured: Sequence[Result], tested: Sequence[Origin]) -> list[Markup]:
    note = tag(
        "p",
        f"Up to {MOST_MISTAKES} of each kind, farthest from the threshold first, with the "
        "features that spoke most ",
        *(tag("span", "for spam", class_="spam"), " or ", tag("span", "for ham", class_="ham")),
        ". Some may be wrong labels. This is private mail: mind whom you show the page to.",
        class_="note",
    )
    content = [note]
    for result in featured:
        counts = result.counts
        kinds = (
            (f"Ham called spam: {counts.false_positives:,}", False),
            (f"Spam missed: {counts.false_negatives:,}", True),
        )
        lists = [
            tag(
                "div",
                tag("h3", title),
                tag("ol", *map(_mistake, worst_mistakes(result, tested, spam))),
            )
            for title, spam in kinds
        ]
        heading = tag("summary", result.trial.label)
        opened = {"open": ""} if result is max(featured, key=lambda each: each.tcr) else {}
        content.append(tag("details", heading, tag("div", *lists, class_="pair"), **opened))
    return content


def _mistake(mistake: Mistake) -> Markup:
    evidence = [
        tag(
            "span",
            tag("bdi", printable(name, _LONGEST_FEATURE)),
            f" {weight:+.2f}",
            class_="spam" if weight > 0 else "ham",
        )
        for name, weight in mistake.evidence
    ]
    return tag(
        "li",
        tag("p", tag("bdi", printable(mistake.subject, _LONGEST_LINE) or "(no subject)")),
        tag(
            "p",
            f"{mistake.margin:+.2f} from the threshold · ",
            tag("bdi", mistake.name),
            class_="note",
        ),
        tag("p", *evidence, class_="evidence") if evidence else _note("It can no longer be read."),
    )


def _plots(plots: Sequence[figures.Plot]) -> Markup:
    shown = [
        tag("figure", tag("figcaption", plot.caption), image(plot.svg, f"Plot: {plot.caption}"))
        for plot in plots
    ]
    return tag("div", *shown, class_="pair" if len(plots) % 3 else "trio")


def _table(table: summary.Table) -> Markup:
    def row(kind: str, cells: list[str]) -> Markup:
        text = [tag(kind, cell, class_="text") for cell in cells[: table.text_columns]]
        return tag("tr", *text, *(tag(kind, cell) for cell in cells[table.text_columns :]))

    head = tag("thead", row("th", table.headings))
    body = tag("tbody", *(row("td", cells) for cells in table.rows))
    return tag("div", tag("table", head, body), class_="scroll", tabindex="0")


def _note(text: str) -> Markup:
    return tag("p", text, class_="note")
