"""Options and value checks that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any


def add_config_option(parser: argparse.ArgumentParser) -> None:
    # SUPPRESS keeps a subcommand's parser from undoing a --config given before it.
    parser.add_argument(
        "--config", metavar="FILE", default=argparse.SUPPRESS, help="the settings file"
    )


def help_layout(description: str | None, example: str) -> dict[str, Any]:
    """Arguments that give a parser its description and its example."""
    return {
        "description": description,
        "epilog": "example:\n  " + example.replace("\n", "\n  "),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,  # an abbreviation would break when an option is added
    }


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", metavar="FILE", help="the model (default: the config's, else the starter)"
    )


def add_state_dir_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--state-dir", metavar="DIR", help="overrides the config's state_dir")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", metavar="N", type=whole_number(1), help="worker processes (default: every core)"
    )


def add_executor_options(parser: argparse.ArgumentParser) -> None:
    add_jobs_option(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="do the work on this Dask cluster")


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least or (most and int(text) > most):
            end = f"to {most}" if most else "up"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} {end}")
        return int(text)

    return parse
