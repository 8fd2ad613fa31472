"""The failures that an operator can act on. Each message names the cause and the remedy."""


class ArcfilterError(Exception):
    """Printed without a traceback; the command then ends with `exit_status`."""

    exit_status = 1


class UsageError(ArcfilterError):
    """The command line asks for something that cannot be done."""

    exit_status = 2


class ConfigError(UsageError):
    """The settings file cannot be read, or holds a wrong key or value."""


class ModelError(ArcfilterError):
    """A model file is missing, damaged or from a newer release."""


class SourceError(ArcfilterError):
    """Mail cannot be read from where it was said to be, or there is too little of it."""


class StateError(ArcfilterError):
    """Something under state_dir cannot be read or written."""


def missing_extra(what: str, extra: str, first: str = "") -> ArcfilterError:
    """The error for a feature whose optional dependency is absent; `first` is a prior step."""
    steps = f"{first}, then " if first else ""
    return ArcfilterError(
        f"{what} needs the extra arcfilter[{extra}]; {steps}run `pip install '.[{extra}]'` "
        "in arcfilter's source folder, with the pip that installed arcfilter"
    )
