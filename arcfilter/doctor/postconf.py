"""Read Postfix's settings through postconf, so that defaults and $names resolve as in Postfix."""

import os
import subprocess
from dataclasses import dataclass

_PARAMETERS = (
    "smtpd_milters",
    "non_smtpd_milters",
    "milter_default_action",
    "receive_override_options",
    "smtpd_milter_maps",
    "queue_directory",
    "mail_owner",
    "mydomain",
    "mydestination",
    "virtual_mailbox_domains",
)
_POSTCONF_SECONDS = 30


class PostconfError(Exception):
    """postconf did not give the settings."""


@dataclass(frozen=True)
class Service:
    """A line of master.cf that calls milters, with its -o options laid over main.cf."""

    name: str
    parameter: str  # the one that lists its milters
    chrooted: bool
    settings: dict[str, str]
    overridden: bool

    def resolve(self, path: str) -> str:
        """The file that this service reaches by `path`."""
        queue = self.settings["queue_directory"]
        return os.path.join(queue, path.lstrip("/") if self.chrooted else path)


def read_services(program: str, config_dir: str) -> list[Service]:
    postconf = [program, "-c", config_dir] if config_dir else [program]
    main = _ask([*postconf, "-x", "compatibility_level", *_PARAMETERS])
    fields, options = _ask([*postconf, "-F"]), _ask([*postconf, "-xP"])
    services = []
    for key, command in fields.items():
        service, _, field = key.rpartition("/")
        if field != "command" or command.split()[:1] not in (["smtpd"], ["cleanup"]):
            continue
        keys = {name: f"{service}/{name}" for name in _PARAMETERS}
        own = {name: options[option] for name, option in keys.items() if option in options}
        chroot = fields[f"{service}/chroot"]
        services.append(
            Service(
                name=service.rpartition("/")[0],
                parameter="smtpd_milters" if command.startswith("smtpd") else "non_smtpd_milters",
                chrooted=chroot == "y" or (chroot == "-" and main["compatibility_level"] == "0"),
                settings=main | own,
                overridden=bool(own.keys() & {"smtpd_milters", "receive_override_options"}),
            )
        )
    return services


def _ask(command: list[str]) -> dict[str, str]:
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_POSTCONF_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PostconfError(error) from None
    if done.returncode != 0:
        raise PostconfError(done.stderr.strip())
    pairs = (line.partition(" =") for line in done.stdout.splitlines())
    return {name: value.strip() for name, _, value in pairs}
