from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arcfilter.retraining.labels import (
    CONFLICT,
    DAY,
    OPERATOR,
    WAITING,
    Filing,
    Report,
    Sighting,
    Trust,
    decide,
    files_spam,
    refile,
    remember,
)

NOW = 1000 * DAY
FRESH, OLD = NOW - DAY, NOW - 30 * DAY
HAM, SPAM = False, True


def label_of(*filings, report=None):
    accounts = [(f"account{n}", filing) for n, filing in enumerate(filings) if filing]
    label = decide(accounts, report, NOW, settle_days=7) if accounts or report else None
    return (label.spam, label.trust) if isinstance(label, tuple) else label


@pytest.mark.parametrize(
    ("sighting", "expected"),
    [
        (Sighting(SPAM, FRESH), (SPAM, Trust.FILED)),
        (Sighting(SPAM, FRESH, verdict=HAM), (SPAM, Trust.CORRECTED)),
        (Sighting(SPAM, FRESH, verdict=SPAM, seen=True), WAITING),
        (Sighting(SPAM, OLD, verdict=SPAM), (SPAM, Trust.UNCHALLENGED)),
        (Sighting(HAM, FRESH), WAITING),
        (Sighting(HAM, OLD), (HAM, Trust.UNREAD)),
        (Sighting(HAM, FRESH, seen=True), (HAM, Trust.READ)),
        (Sighting(HAM, FRESH, verdict=HAM, seen=True), WAITING),
        (Sighting(HAM, OLD, verdict=HAM, seen=True), (HAM, Trust.UNCHALLENGED)),
        (Sighting(HAM, FRESH, verdict=HAM, valued=True), (HAM, Trust.FILED)),
        (Sighting(HAM, FRESH, verdict=SPAM), (HAM, Trust.CORRECTED)),
        (Sighting(HAM, OLD, verdict=SPAM, untouched=True), None),
        (Sighting(HAM, OLD, seen=True, doubted=True), None),
    ],
)
def test_first_sight(sighting, expected):
    assert label_of(refile("ann", [sighting], None, True)) == expected


def test_tagged_mail_in_the_inbox_is_no_rescue_where_nothing_files_spam():
    assert not files_spam(Counter({False: 40, True: 3}))
    assert files_spam(Counter({False: 3}))
    assert files_spam(Counter({False: 40, True: 400}))
    assert refile("ann", [Sighting(HAM, OLD, verdict=SPAM, seen=True)], None, False) is None


def test_move_and_move_back_are_both_corrections():
    filing = refile("ann", [Sighting(HAM, FRESH, verdict=HAM)], None, True)
    for spam, time in ((SPAM, NOW - 2), (HAM, NOW - 1)):
        filing = refile("ann", [Sighting(spam, FRESH, verdict=HAM, changed=time)], filing, True)
        assert (filing.spam, filing.trust, filing.moved) == (spam, Trust.CORRECTED, time)


def test_reading_a_corrected_message_does_not_make_the_correction_later():
    before = Filing(SPAM, Trust.CORRECTED, OLD, moved=OLD + 5)
    assert refile("ann", [Sighting(SPAM, OLD, seen=True, changed=NOW)], before, True) == before


@pytest.mark.parametrize("again", [{"verdict": HAM}, {"untouched": True}])
def test_second_delivery_of_junked_spam_is_no_rescue(again):
    before = Filing(SPAM, Trust.FILED, OLD)
    assert refile("ann", [Sighting(HAM, FRESH, **again)], before, True) == before


def test_unread_mail_moved_to_junk_as_a_new_file_is_a_correction_unless_it_was_rescued():
    junked = [Sighting(SPAM, FRESH, untouched=True, changed=FRESH)]
    moved = refile("ann", junked, Filing(HAM, Trust.UNREAD, OLD), True)
    assert moved == Filing(SPAM, Trust.CORRECTED, OLD, FRESH)
    rescued = Filing(HAM, Trust.CORRECTED, OLD, OLD + 5)
    assert refile("ann", junked, rescued, True) == rescued


def test_inferred_rescue_lapses_where_nothing_files_spam_but_a_seen_move_stays():
    tagged = [Sighting(HAM, OLD, verdict=SPAM, seen=True)]
    assert refile("ann", tagged, refile("ann", tagged, None, True), False) is None
    moved = Filing(HAM, Trust.CORRECTED, OLD, OLD + 5)
    assert refile("ann", tagged, moved, False) == moved


def test_copy_into_junk_is_a_correction_and_stays_one():
    both = [Sighting(HAM, OLD, seen=True), Sighting(SPAM, OLD, changed=NOW)]
    filing = refile("ann", both, Filing(HAM, Trust.READ, OLD), True)
    assert filing == Filing(SPAM, Trust.CORRECTED, OLD, NOW, both_ways=True)
    assert refile("ann", both, filing, True) == filing


def test_message_that_the_operator_labels_both_ways_is_left_out():
    filing = refile(OPERATOR, [Sighting(HAM, OLD), Sighting(SPAM, OLD)], None, True)
    assert decide([(OPERATOR, filing)], None, NOW, 7) == CONFLICT


def test_one_correction_outranks_many_inboxes():
    inboxes = [Filing(HAM, Trust.FILED, OLD)] * 20
    assert label_of(*inboxes, Filing(SPAM, Trust.CORRECTED, OLD, OLD)) == (SPAM, Trust.CORRECTED)


def test_equally_trusted_labels_that_disagree_give_none():
    assert label_of(Filing(HAM, Trust.FILED, OLD), Filing(SPAM, Trust.FILED, FRESH)) == CONFLICT


@given(st.lists(st.booleans(), min_size=2, max_size=6), st.randoms())
def test_last_correction_wins_wherever_it_was_made(labels, rng):
    corrections = [(spam, OLD + time) for time, spam in enumerate(labels)]
    rng.shuffle(corrections)
    (spam, time), *moves = corrections
    filings = [Filing(moved_to, Trust.CORRECTED, OLD, moved) for moved_to, moved in moves]
    assert label_of(*filings, report=Report(spam, time, "")) == (labels[-1], Trust.CORRECTED)


@pytest.mark.parametrize(
    ("filing", "is_remembered"),
    [
        (Filing(SPAM, Trust.UNCHALLENGED, FRESH), True),
        (Filing(HAM, Trust.CORRECTED, FRESH), True),
        (Filing(HAM, Trust.READ, OLD), True),
        (Filing(HAM, Trust.READ, FRESH), False),
        (Filing(HAM, Trust.UNREAD, OLD), False),
        (Filing(SPAM, Trust.CORRECTED, 0, gone=NOW - 179 * DAY), True),
        (Filing(SPAM, Trust.CORRECTED, 0, gone=NOW - 181 * DAY), False),
    ],
)
def test_what_outlives_its_deletion(filing, is_remembered):
    assert bool(remember(filing, NOW, settle_days=7, keep_days=180)) == is_remembered
