"""Say which known key an unknown one was probably meant to be."""

from difflib import SequenceMatcher

from arcfilter.config.schema import Config

_MAX_COMPARED = 100  # characters; the comparison is quadratic


def describe_unknown_key(unknown: str) -> str:
    """`unknown` is dotted, like "actions.spma". A key in the wrong section is found too."""
    keys = Config.all_keys()
    sections = sorted({name.rpartition(".")[0] for name in keys} - {""})
    typed = unknown[:_MAX_COMPARED].lower().replace("-", "_")
    nearest = max([*keys, *sections], key=lambda known: _likeness(typed, known))
    section, _, name = nearest.rpartition(".")
    if nearest in sections:
        hint = f"is the section [{nearest}]"
    elif section == unknown.rpartition(".")[0]:
        hint = f"is {nearest!r}"
    elif section:
        hint = f"is {nearest!r}, written as {name} under [{section}]"
    else:
        hint = f"is {nearest!r}, which goes above the first [section]"
    return f"unknown key {unknown!r}; the nearest known one {hint}"


def _likeness(typed: str, known: str) -> float:
    """The last name counts most; the section settles a close call."""
    typed_section, _, typed_name = typed.rpartition(".")
    section, _, name = known.rpartition(".")
    # "actions_spam" is nearer to "actions.spam" than to any last name.
    spelling = max(_ratio(typed_name, name), _ratio(typed_name, known))
    return spelling + (0.15 if typed_section == section else 0.0)


def _ratio(typed: str, known: str) -> float:
    return SequenceMatcher(None, typed, known).ratio()
