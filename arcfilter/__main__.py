"""Pick the front door, then import only that: --stdin pays for every import on every message."""

import sys


def main() -> int:
    arguments = sys.argv[1:]
    if "--stdin" in arguments and not {"-h", "--help"} & set(arguments):
        from arcfilter.frontends.stdin import run

        return run(arguments)
    from arcfilter.commands.dispatch import dispatch

    return dispatch(arguments)


if __name__ == "__main__":
    sys.exit(main())
