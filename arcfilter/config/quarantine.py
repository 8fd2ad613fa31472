"""The keys of the quarantine."""

from arcfilter.config.keys import Section, check_path, check_text, key, whole


def _check_command(value: object, folder: str) -> tuple[str, ...]:
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, list) or not words or not words[0]:
        raise ValueError('a program and its options, such as ["/usr/sbin/sendmail", "-Ac"]')
    program, *options = (check_text(word, folder) for word in words)
    return (check_path(program, folder) if "/" in program else program, *options)


class Quarantine(Section):
    keep_days = whole(30, "Days after which `arcfilter quarantine expire` deletes a message.", 1)
    sendmail: tuple[str, ...] = key(
        ("sendmail",),
        "The program that submits a released message, then its options, one word each. "
        "A bare name is looked for on PATH and in /usr/sbin.",
        _check_command,
    )
