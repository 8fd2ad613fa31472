"""Give the verdict on many messages: one line for each, in the order given.

A line holds the verdict, the score, the chance of spam and the path, separated by tabs.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import islice

from arcfilter.commands.options import add_jobs_option, add_json_option, add_model_option
from arcfilter.config.schema import Config
from arcfilter.errors import UsageError
from arcfilter.executor import open_executor
from arcfilter.filter.pipeline import judge
from arcfilter.model.model import Model
from arcfilter.model_file import load_model
from arcfilter.printable import printable
from arcfilter.stores.skips import SkippedError
from arcfilter.stores.stored import Stored
from arcfilter.stores.unlabelled import list_index, list_messages

EXAMPLE = "arcfilter classify --model mail.model --json ~/Maildir/cur"
# Messages for each task: enough to hide the cost of handing it to a worker.
_BATCH = 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", help="a message, an mbox, or a folder of messages"
    )
    parser.add_argument("--index", metavar="FILE", help="an index file; its labels are ignored")
    add_model_option(parser)
    add_jobs_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace, config: Config) -> int:
    if bool(args.paths) == bool(args.index):
        raise UsageError("give either paths of messages or --index FILE")
    job = load_model(args.model or config.model), config, bool(args.json)
    messages = list_index(args.index) if args.index else list_messages(args.paths)
    status = 0
    with open_executor(args.jobs) as executor:
        for lines, failures in executor.map(_classify_batch, job, _batches(messages)):
            sys.stdout.write(lines)
            for failure in failures:
                print(f"arcfilter: {printable(failure)}", file=sys.stderr)
                status = 1
    return status


def _batches(messages: Iterator[Stored]) -> Iterator[list[Stored]]:
    while batch := list(islice(messages, _BATCH)):
        yield batch


def _classify_batch(job: tuple[Model, Config, bool], batch: list[Stored]) -> tuple[str, list[str]]:
    """The output for a batch, and a complaint for each message that could not be read."""
    model, config, as_json = job
    lines, failures = [], []
    for stored in batch:
        try:
            verdict = judge(stored.read(), model, config)
        except SkippedError as reason:
            failures.append(str(reason))
            continue
        assert verdict is not None  # there is always one when there is a model
        if as_json:
            lines.append(
                f'{{"path": {json.dumps(stored.name)}, "spam": {str(verdict.spam).lower()}, '
                f'"score": {verdict.score!r}, "probability": {verdict.probability!r}}}\n'
            )
        else:
            label, name = "spam" if verdict.spam else "ham", printable(stored.name)
            lines.append(f"{label}\t{verdict.score:.4f}\t{verdict.probability:.4f}\t{name}\n")
    return "".join(lines), failures
