import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arcfilter.evaluation.measures import Counts, auc, count_outcomes, missed_at, roc_curve

SCORES = np.array([1.0, 2, 3, 5, 3, 4, 6])
SPAM = np.array([False] * 4 + [True] * 3)


def test_the_papers_measures_worked_by_hand():
    counts = Counts(ham=90, spam=10, false_positives=2, false_negatives=4)
    assert (counts.spam_recall, counts.spam_precision, counts.error) == (6 / 10, 6 / 8, 6 / 100)
    assert counts.weighted_error(9) == (18 + 4) / (810 + 10)
    assert counts.baseline_weighted_error(9) == 10 / 820
    assert (counts.tcr(1), counts.tcr(9), counts.tcr(999)) == (10 / 6, 10 / 22, 10 / 2002)


def test_outcomes_are_counted():
    assert count_outcomes(SCORES > 4.5, SPAM) == Counts(4, 3, 1, 2)


def test_no_mistakes_give_an_infinite_tcr_and_no_filter_gives_one():
    assert Counts(9, 3, 0, 0).tcr(9) == math.inf
    assert Counts(9, 3, 0, 3).tcr(9) == 1


def test_what_the_mail_leaves_undefined_is_not_given_a_number():
    assert math.isnan(Counts(9, 3, 0, 3).spam_precision)
    assert math.isnan(Counts(9, 0, 0, 0).spam_recall)
    assert math.isnan(Counts(9, 0, 0, 0).tcr(1))
    assert math.isnan(auc(SCORES[:4], SPAM[:4]))
    assert math.isnan(missed_at(SCORES[4:], SPAM[4:], 0.01))


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=12)] * 2)
def test_auc_is_the_share_of_pairs_in_order_with_ties_as_half(ham, spam):
    pairs = [(high > low) + (high == low) / 2 for high in spam for low in ham]
    labels = np.arange(len(ham + spam)) >= len(ham)
    assert auc(np.array(ham + spam, float), labels) == pytest.approx(np.mean(pairs))


@pytest.mark.parametrize(
    ("rate", "missed"), [(0, 2), (0.24, 2), (0.25, 1), (0.5, 0), (1, 0)], ids=str
)
def test_whole_false_positives_are_allowed_and_spam_tied_with_the_cut_is_missed(rate, missed):
    assert missed_at(SCORES, SPAM, rate) == missed / 3


def test_the_roc_runs_from_flagging_nothing_to_flagging_all_and_cuts_across_a_tie():
    flagged, missed = roc_curve(SCORES, SPAM)
    assert (flagged * 4).tolist() == [0, 0, 1, 1, 2, 3, 4]
    assert (missed * 3).tolist() == [3, 2, 2, 1, 0, 0, 0]
