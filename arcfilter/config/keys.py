"""How a config key is declared and checked.

A Section subclass declares each key as a class attribute; an instance holds the checked values
under the same names. As with dataclasses.field, the declaring functions are typed as the value.
Loaded at every --stdin start, so it imports nothing.
"""

from __future__ import annotations

import os

from arcfilter.errors import ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    Value = TypeVar("Value")
    SomeSection = TypeVar("SomeSection", bound="Section")

_HUGE = 1e300  # short of infinity, and of the integers that no float can hold


class Key:
    """`check` takes the value and the config file's folder; it raises ValueError(expectation)."""

    __slots__ = ("default", "meaning", "check")

    def __init__(self, default: object, meaning: str, check: Callable[[object, str], object]):
        self.default = default
        self.meaning = meaning
        self.check = check


class Section:
    """One table of the config file, checked and read-only."""

    def __init__(
        self, values: Mapping[str, object] | None = None, folder: str = "", prefix: str = ""
    ) -> None:
        values = values or {}
        declared = self.declared()
        for name in values:
            if name not in declared:
                raise UnknownKeyError(prefix + name)
        for name, entry in declared.items():
            self.__dict__[name] = _checked(entry, values.get(name), folder, prefix + name)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("settings are read-only")

    @classmethod
    def declared(cls) -> dict[str, Key | type[Section]]:
        return {name: item for name, item in vars(cls).items() if isinstance(item, Key | type)}

    @classmethod
    def all_keys(cls, prefix: str = "") -> dict[str, Key]:
        """Every key here and below, by its dotted name."""
        found: dict[str, Key] = {}
        for name, entry in cls.declared().items():
            if isinstance(entry, Key):
                found[prefix + name] = entry
            else:
                found |= entry.all_keys(f"{prefix}{name}.")
        return found


class UnknownKeyError(ConfigError):
    """Carries the dotted name alone; the loader, which knows every key, adds a suggestion."""


def _checked(entry: Key | type[Section], value: object, folder: str, name: str) -> object:
    if not isinstance(entry, Key):
        if value is not None and not isinstance(value, dict):
            raise ConfigError(f"{name} is a section; write [{name}] on a line, and keys below it")
        return entry(value, folder, name + ".")
    if value is None:
        return entry.default
    try:
        return entry.check(value, folder)
    except ValueError as expectation:
        raise ConfigError(f"{name} is {value!r}, but must be {expectation}") from None


def section(kind: type[SomeSection]) -> SomeSection:
    return kind  # type: ignore[return-value]


def key(default: Value, meaning: str, check: Callable[[Any, str], Value]) -> Value:
    return Key(default, meaning, check)  # type: ignore[return-value]


def flag(default: bool, meaning: str) -> bool:
    def check(value: object, _: str) -> bool:
        if not isinstance(value, bool):
            raise ValueError("true or false, without quotes")
        return value

    return key(default, meaning, check)


def whole(default: int, meaning: str, least: int = 0) -> int:
    def check(value: object, _: str) -> int:
        if type(value) is not int or value < least:
            raise ValueError(f"a whole number from {least} up, without quotes")
        return value

    return key(default, meaning, check)


def number(default: float, meaning: str, least: float = 0, most: float = _HUGE) -> float:
    def check(value: Any, _: str) -> float:
        if type(value) not in (int, float) or not least <= value <= most:
            end = "up" if most == _HUGE else f"to {most:g}"
            raise ValueError(f"a number from {least:g} {end}, without quotes")
        return float(value)

    return key(default, meaning, check)


def choice(default: str, choices: tuple[str, ...], meaning: str) -> str:
    def check(value: object, _: str) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError("one of " + ", ".join(f'"{name}"' for name in choices))
        return value.lower()

    return key(default, meaning, check)


def text(default: str, meaning: str) -> str:
    return key(default, meaning, check_text)


def path(default: str, meaning: str) -> str:
    return key(default, meaning, check_path)


def texts(
    default: tuple[str, ...], meaning: str, each: Callable[[object, str], str] | None = None
) -> tuple[str, ...]:
    """A list of strings, each passed through `each`."""

    def check(value: object, folder: str) -> tuple[str, ...]:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise ValueError('a list of strings, such as ["one", "two"]')
        return tuple((each or check_text)(item, folder) for item in value)

    return key(default, meaning, check)


def check_text(value: object, _: str) -> str:
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError("one line of text, in quotes")
    return value


def check_path(value: object, folder: str) -> str:
    """A relative path starts at the config file: an MTA's working folder is anyone's guess."""
    name = check_text(value, folder)
    return os.path.join(folder, os.path.expanduser(name)) if name else ""
