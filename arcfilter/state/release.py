"""Send a quarantined message on to its envelope recipients, through the MTA's sendmail command.

The message leaves the quarantine only once the MTA has taken it, so a crash in between can
deliver it twice but never lose it. Addresses come from strangers: each reaches the command as one
argument that it can read as nothing but one address.
"""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from arcfilter.config.schema import Config
from arcfilter.errors import ArcfilterError, StateError
from arcfilter.filter.rewrite import tag_message
from arcfilter.state import release_pass
from arcfilter.state.corrections import record_correction
from arcfilter.state.quarantine import Claim, Quarantine

SUBMIT_SECONDS = 300
_SYSTEM_PATH = "/usr/sbin:/usr/lib:/usr/local/sbin"  # often absent from a user's or cron's PATH
_SOURCE_ROUTE = re.compile(r"\A@[^:\"]+:")
_PLAIN_LOCAL_PART = re.compile(r'[^ "(),:;<>@\[\]\\]+|"(?:[^"\\]|\\.)*"')
_DOMAIN = re.compile(r'[^ "(),:;<>@\[\]\\]+|\[[0-9A-Za-z.:]+\]')
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class ReleaseError(ArcfilterError):
    """The message was not sent, and is still in the quarantine."""


@dataclass(frozen=True)
class Released:
    recipients: tuple[str, ...]
    warning: str = ""


def release(
    quarantine: Quarantine, entry_id: str, config: Config, only: Sequence[str] = ()
) -> Released:
    """Release to all recipients or to `only` those, and record the message as ham."""
    with quarantine.claim(entry_id) as claim:
        try:
            recipients = _chosen(claim.entry.recipients, only)
            _submit(claim, recipients, config.quarantine.sendmail)
        except (ReleaseError, OSError) as error:
            raise ReleaseError(f"{entry_id} stays in the quarantine: {error}") from None
        try:
            claim.keep_for(tuple(r for r in claim.entry.recipients if r not in recipients))
        except OSError as error:
            raise StateError(
                f"{entry_id} was sent, but is still listed ({error.strerror}); "
                "do not release it to the same recipients again"
            ) from None
    user = recipients[0] if len(recipients) == 1 else ""
    try:
        record_correction(quarantine.state_dir, claim.raw, "ham", user, source="release")
    except StateError as error:
        return Released(recipients, f"{entry_id} will not be learned as ham: {error}")
    return Released(recipients)


def find_sendmail(command: Sequence[str]) -> str:
    search_path = os.pathsep.join((*os.get_exec_path(), _SYSTEM_PATH))
    program = shutil.which(command[0], path=search_path)
    if program is None:
        raise ReleaseError(
            f"there is no program {command[0]} to submit mail with; "
            "name the MTA's sendmail command in the config, as sendmail under [quarantine]"
        )
    return program


def as_argument(address: str) -> str | None:
    """`address` as sendmail must be given it, which parses each argument as an address list.

    None if it cannot be written so.
    """
    address = _SOURCE_ROUTE.sub("", address)
    local_part, at, domain = address.rpartition("@")
    if not at:
        local_part, domain = address, ""
    if not local_part or _CONTROL.search(address) or (at and not _DOMAIN.fullmatch(domain)):
        return None
    if not _PLAIN_LOCAL_PART.fullmatch(local_part):
        local_part = '"' + re.sub(r'["\\]', r"\\\g<0>", local_part) + '"'
    return local_part + at + domain


def _chosen(recipients: tuple[str, ...], only: Sequence[str]) -> tuple[str, ...]:
    known = {address.casefold() for address in recipients}
    for address in only:
        if address.casefold() not in known:
            raise ReleaseError(
                f"{address} is not among its recipients; choose from {', '.join(recipients)}"
            )
    wanted = {address.casefold() for address in only} or known
    return tuple(dict.fromkeys(address for address in recipients if address.casefold() in wanted))


def _submit(claim: Claim, recipients: tuple[str, ...], sendmail: Sequence[str]) -> None:
    # A sender that cannot be written costs only the bounce address, so it does not bar a release.
    sender = as_argument(claim.entry.sender) or "<>"
    command = [find_sendmail(sendmail), *sendmail[1:], "-i", "-f", sender, "--"]
    for address in recipients:
        if (argument := as_argument(address)) is None:
            raise ReleaseError(
                f"the recipient {address!r} is not an address; name the others with --recipient"
            )
        command.append(argument)
    # Default settings, because shadow mode would leave a forged X-Spam-Flag in place.
    clean = tag_message(claim.raw.replace(b"\r\n", b"\n"), None, Config())
    message, pass_name = release_pass.issue(claim.folder, clean, len(recipients))
    try:
        _run(command, message)
    except (ReleaseError, OSError):
        with contextlib.suppress(OSError):
            claim.folder.remove(pass_name)
        raise


def _run(command: list[str], message: bytes) -> None:
    # Files, not pipes: were we killed while writing to a pipe, sendmail would send half a
    # message, and a delivery that it leaves running would hold an output pipe open.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
        source.write(message)
        source.seek(0)
        try:
            status = subprocess.call(
                command, stdin=source, stdout=output, stderr=output, timeout=SUBMIT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise ReleaseError(
                f"{command[0]} did not end within {SUBMIT_SECONDS} s; "
                "look in the mail log for whether it was sent before you release it again"
            ) from None
        if status != 0:
            output.seek(0)
            said = " ".join(output.read(500).decode(errors="replace").split()) or "no message"
            raise ReleaseError(
                f"{command[0]} failed with status {status} ({said}); mend that and release it again"
            )
