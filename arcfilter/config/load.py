"""Find the settings file, read it and check it."""

import os

from arcfilter.config.keys import UnknownKeyError
from arcfilter.config.schema import Config
from arcfilter.errors import ConfigError

SYSTEM_CONFIG = "/etc/arcfilter/arcfilter.toml"
SYSTEM_STATE_DIR = "/var/lib/arcfilter"


def find_config(given: str | None) -> str | None:
    """The file named on the command line or in ARCFILTER_CONFIG, else the first that exists."""
    if named := given or os.environ.get("ARCFILTER_CONFIG"):
        return named
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    for candidate in (os.path.join(home, "arcfilter", "arcfilter.toml"), SYSTEM_CONFIG):
        if os.path.exists(candidate):
            return candidate
    return None


def load_config(given: str | None = None) -> Config:
    path = find_config(given)
    if path is None:
        return Config()
    try:
        return Config(_read(path), os.path.dirname(os.path.abspath(path)))
    except UnknownKeyError as unknown:
        raise ConfigError(f"{path}: unknown key {str(unknown)!r}") from None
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


def _read(path: str) -> dict[str, object]:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise ConfigError(f"cannot read it ({error.strerror}); check --config") from None
    except ValueError as error:
        raise ConfigError(f"not valid TOML ({error}); mend that line") from None
