"""Find the settings file, read it and check it."""

import os

from arcfilter.config.keys import UnknownKeyError
from arcfilter.config.plain_toml import read_plain_toml
from arcfilter.config.schema import Config
from arcfilter.errors import ConfigError

SYSTEM_CONFIG = "/etc/arcfilter/arcfilter.toml"
SYSTEM_STATE_DIR = "/var/lib/arcfilter"
MAX_CONFIG_BYTES = 4 << 20  # room for lists of 100,000 senders


def find_config(given: str | None) -> str | None:
    """The file named on the command line or in ARCFILTER_CONFIG, else the first that exists."""
    if named := given or os.environ.get("ARCFILTER_CONFIG"):
        return named
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if os.path.exists(own := os.path.join(home, "arcfilter", "arcfilter.toml")):
        return own
    try:
        os.lstat(SYSTEM_CONFIG)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        pass  # reading it will say why; running on the defaults instead would hide the fault
    return SYSTEM_CONFIG


def load_config(given: str | None = None) -> Config:
    """Raises ConfigError."""
    path = find_config(given)
    if path is None:
        return Config()
    try:
        return Config(_parse(_read(path)), os.path.dirname(os.path.abspath(path)))
    except UnknownKeyError as unknown:
        from arcfilter.config.suggest import describe_unknown_key

        raise ConfigError(f"{path}: {describe_unknown_key(str(unknown))}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def state_dir(config: Config, given: str | None = None) -> str:
    """The state folder: from the command line, else the config, else the user's default."""
    if named := given or config.state_dir:
        return named
    if os.geteuid() == 0:
        return SYSTEM_STATE_DIR
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(home, "arcfilter")


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"cannot read the config ({error.strerror}); check the path and its permissions"
        ) from None
    if len(data) > MAX_CONFIG_BYTES:
        raise ConfigError(f"over {MAX_CONFIG_BYTES >> 20} MB, so not a config; check the path")
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} is not UTF-8; save the config as UTF-8") from None


def _parse(text: str) -> dict[str, object]:
    if (plain := read_plain_toml(text)) is not None:
        return plain
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f'the config is not valid TOML: {error}; write each setting as key = "text", '
            'key = 5, key = true or key = ["one", "two"]'
        ) from None
