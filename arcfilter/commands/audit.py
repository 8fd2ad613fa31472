"""List the messages that are probably in the wrong folder, worst first.

Each message is scored by an ensemble that was trained without it. Nothing is moved or changed.
"""

import argparse
import json
import sys

from arcfilter.commands.options import add_executor_options, add_json_option, whole_number
from arcfilter.commands.source_options import add_source_options, sources_from
from arcfilter.commands.source_report import describe_corpus
from arcfilter.config.schema import Config
from arcfilter.errors import UsageError
from arcfilter.executor import open_executor
from arcfilter.features.sets import MAIL
from arcfilter.printable import printable
from arcfilter.training.audit import doubt, rank_misfiled
from arcfilter.training.corpus import load_corpus, require_both_classes
from arcfilter.training.logistic import sigmoid
from arcfilter.training.settings import Settings
from arcfilter.training.train import train_model

EXAMPLE = "arcfilter audit --maildir ~/Maildir --limit 20"
# Listed by default: a label that is wrong with at least this chance.
_DOUBTFUL = 0.3


def configure(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    parser.add_argument(
        "--limit",
        metavar="N",
        type=whole_number(1),
        help=f"list the worst N (default: all that are at least {_DOUBTFUL:.0%}% likely misfiled)",
    )
    add_json_option(parser)
    add_executor_options(parser)


def run(args: argparse.Namespace, config: Config) -> int:
    sources = sources_from(args, config)
    if not sources:
        raise UsageError("no mail to audit; give --maildir, --ham and --spam, or --index")
    with open_executor(args.jobs, args.scheduler) as executor:
        corpus = load_corpus(sources, MAIL, executor)
        print(*describe_corpus(corpus, folders=False), sep="\n", file=sys.stderr)
        require_both_classes(corpus)
        held_out = train_model(corpus.dataset, Settings(), executor).held_out
    chance = sigmoid(doubt(corpus.dataset, held_out))
    count = args.limit or int((chance >= _DOUBTFUL).sum())
    worst = rank_misfiled(corpus.dataset, held_out)[:count].tolist()
    print(
        f"Listing {len(worst):,}: chance of being misfiled, label, place, subject", file=sys.stderr
    )
    for row in worst:
        origin, label = corpus.origins[row], "spam" if corpus.dataset.spam[row] else "ham"
        if args.json:
            fields = {"path": origin.name, "label": label, "subject": origin.subject}
            print(json.dumps(fields | {"misfiled": chance[row], "score": held_out[row]}))
        else:
            place, subject = printable(origin.name), printable(origin.subject, 60)
            print(f"{chance[row]:.3f}\t{label}\t{place}\t{subject}")
    return 0
