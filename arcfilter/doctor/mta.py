"""Find the MTA on this host and check that it calls us: Sendmail and Exim here, Postfix apart."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from arcfilter.doctor.access import account_named
from arcfilter.doctor.finding import Finding, fault, ok, warn
from arcfilter.doctor.postfix import check_postfix
from arcfilter.doctor.site import Site, is_same_socket
from arcfilter.frontends.sockets import Address

SENDMAIL_CONFIG = "/etc/mail/sendmail.cf"
_EXIM_SECONDS = 30


def check_mta(site: Site) -> Iterator[Finding]:
    milter, spamd = site.sockets.get("milter"), site.sockets.get("spamd")
    if milter:
        yield from _check_milter_client(site, milter)
    elif site.postfix_config or site.sendmail_config:
        yield fault("no milter socket is set for it to call", "set milter under [serve]")
    if spamd and (exim := _program("exim4") or _program("exim")):
        yield from _check_exim(exim, spamd)


def _check_milter_client(site: Site, milter: Address) -> Iterator[Finding]:
    postconf = _program("postconf")
    if site.sendmail_config:
        yield from _check_sendmail(site.sendmail_config, milter)
    elif postconf:
        yield from check_postfix(site, postconf)
    elif os.path.exists(SENDMAIL_CONFIG):
        yield from _check_sendmail(SENDMAIL_CONFIG, milter)
    elif "spamd" not in site.sockets:
        yield warn(
            "found neither Postfix nor Sendmail, so their settings were not checked",
            "put postconf on PATH, or give --sendmail-config",
        )


def _check_sendmail(path: str, milter: Address) -> Iterator[Finding]:
    try:
        text = re.sub(r"\n[ \t]+", " ", Path(path).read_text(errors="replace"))
    except OSError as error:
        yield fault(f"cannot read {path}: {error.strerror}", "check --sendmail-config")
        return
    in_use = re.findall(r"[\w.-]+", " ".join(re.findall(r"(?m)^O.*InputMailFilters=(.*)", text)))
    ours = [
        fields
        for name, fields in re.findall(r"(?m)^X([\w.-]+)(,.*)", text)
        if name in in_use and is_same_socket(_field(fields, "S"), milter)
    ]
    if not ours:
        yield fault(
            f"{path} has no input filter at {milter}",
            "add etc/sendmail/arcfilter.mc to sendmail.mc, and run sendmailconfig",
        )
    elif flag := _field(ours[0], "F"):
        yield fault(
            "while arcfilter is down, Sendmail will turn all mail away",
            f"take F={flag} off its INPUT_MAIL_FILTER line, and run sendmailconfig",
        )
    else:
        yield ok("Sendmail calls the milter, and fails open")
    for folder in Path(milter.path).parents:
        if os.path.exists(folder) and folder.stat().st_mode & stat.S_IWOTH:
            yield fault(
                f"Sendmail will not start with a socket below {folder}, which anyone can write to",
                "put the socket in /run/arcfilter",
            )


def _field(fields: str, letter: str) -> str:
    found = re.search(rf",\s*{letter}\w*=([^,]*)", fields)
    return found[1].strip() if found else ""


def _check_exim(exim: str, spamd: Address) -> Iterator[Finding]:
    try:
        command = [exim, "-bP", "spamd_address", "exim_user"]
        said = subprocess.run(command, capture_output=True, errors="replace", timeout=_EXIM_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        yield warn(f"Exim's settings were not checked: {error}", f"check that {exim} runs")
        return
    settings = dict(re.findall(r"(?m)^(\w+) = (.*)", said.stdout))
    wanted = spamd.path or f"{spamd.host} {spamd.port}"
    user = account_named(settings.get("exim_user", ""))
    if not re.search(
        rf"(^|[\s:;]){re.escape(wanted)}($|[\s:;])", settings.get("spamd_address", "")
    ):
        yield fault(
            f"Exim's spamd_address is not {wanted}",
            "install exim4-daemon-heavy, and add the two files in etc/exim to its config",
        )
    elif user and os.path.exists(spamd.path) and user.cannot("w", spamd.path):
        yield fault(
            f"the user {user.name} cannot open {spamd.path}",
            "leave socket_mode unset under [serve], and let that user enter the socket's folder",
        )
    else:
        yield ok("Exim's spamd_address reaches the daemon")


def _program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")
