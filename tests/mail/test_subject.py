import re

import pytest

from arcfilter.mail.message import read_message
from arcfilter.mail.subject import strip_tags
from tests.support.reading import multipart, part, reading

TAGS = re.split(
    r"\s\s+",
    """***SPAM***  *****SPAM*****  **spam**  *SPAM*  *** SPAM ***  * * * SPAM * * *  ***SPAM(7.3)***
    [SPAM]  [spam]  [[SPAM]]  [SPAM?]  [?SPAM?]  [SPAM]:  [SPAM:####]  [***SPAM***]  [SPAM 7.3]
    {Spam?}  {Virus?}  (SPAM)  <SPAM>  SPAM:  SPAM-LOW:  Suspected spam (7.3):  External Email:
    ???UNSURE???  +++Spam+++  --SPAM--  !! SPAM Suspect !!  *** Possible Spam ***
    [EXTERNAL]  [EXT]  [Bulk]  [Junk Mail]  [Spam score: 7.3/5.0]  [Norton AntiSpam]
    ***SPAM*** (7.3)  [SPAM] [12.5/5.0]  [SPAM-Verdacht]  {Dangerous Content?}  {Filename?}
    [?? Probable Spam]  [СПАМ]  【迷惑メール】  ***WERBUNG***  ### HELD BY MX1 ###""",
)
KEPT = [
    "[ILUG] kernel upgrade",
    "Re[2]: [Spambayes] [spam-l] test sets?",
    "[Virus Bulletin] March",
    "Spam filters: a survey",
    "Fraud: ten signs",
    "(2) Dangerous content: a guide",
    "Removing SPAM: from the notice",
    "lunch (was: spam filters)",
    "this is *not* spam, it is *junk* food",
    "*** Big sale today ***",
    "Get it ***FREE*** now!!!",
    "a sample mail(spam) to test",
    "why spam? why not?",
]


@pytest.mark.parametrize("tag", TAGS)
def test_tag_goes_when_repeated_or_behind_a_prefix(tag):
    assert strip_tags(tag) == ""
    for subject in ("Lunch", *KEPT):
        assert strip_tags(f"{tag} {tag} {subject}") == subject
    assert strip_tags(f"{tag} Re: AW: [ILUG] {tag} Lunch") == "Re: AW: [ILUG] Lunch"


@pytest.mark.parametrize("subject", KEPT)
def test_list_tags_and_ordinary_words_stay(subject):
    assert strip_tags(subject) == subject


def test_tag_goes_at_the_end_and_when_glued_on():
    assert strip_tags("Lunch [SPAM]") == strip_tags("Lunch ***SPAM***") == "Lunch"
    assert strip_tags("[SPAM]Lunch") == strip_tags("***SPAM***Lunch") == "Lunch"
    assert strip_tags("***SPAM****Lunch*") == "*Lunch*"


def test_encoded_tag_goes():
    raw = b"Subject: =?utf-8?q?=5BSP?= =?utf-8?q?AM=5D_?=\n =?utf-8?q?Caf=C3=A9?=\n\n"
    assert read_message(raw).subject == "Café"


@pytest.mark.parametrize("kind", ["message/rfc822", "text/rfc822-headers"])
def test_verdicts_in_a_nested_message_change_nothing(kind):
    clean = part(b"Subject: Lunch\n\nsoup", kind)
    tagged = part(b"X-Spam-Flag: YES\nSubject: ***SPAM*** Lunch\n\nsoup", kind)
    assert reading(multipart(tagged)) == reading(multipart(clean))
    assert reading(clean)[1][0]["text"] == "lunch"
