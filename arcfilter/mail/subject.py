"""Remove the tags that filters put in a subject."""


def strip_tags(subject: str) -> str:
    for tag in ("***SPAM***", "[SPAM]"):
        subject = subject.replace(tag, "")
    return " ".join(subject.split())
