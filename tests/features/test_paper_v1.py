from arcfilter.features import paper_v1, tokens
from arcfilter.mail.message import read_message


def words(raw):
    return set(paper_v1.name_features(read_message(raw))[0].values())


def test_words_are_split_on_white_space_in_lower_case_with_their_punctuation():
    raw = b"Subject: Free CASH !\n\nwin $ 100 , don't\twait.\nFREE\n"
    assert words(raw) == {"free", "cash", "!", "win", "$", "100", ",", "don't", "wait."}


def test_only_the_leading_subject_label_is_dropped_and_no_other_header_counts():
    raw = b"From: ann@example.org\nSubject: re\n\n> subject: old\n"
    assert words(raw) == {"re", ">", "subject:", "old"}


def test_encoded_mail_gives_the_words_that_its_reader_sees():
    raw = b"Subject: =?utf-8?q?caf=C3=A9?=\nContent-Transfer-Encoding: base64\n\naGkgdGhlcmU=\n"
    assert words(raw) == {"café", "hi", "there"}


def test_each_word_is_one_feature_however_often_it_comes_and_each_has_a_name():
    message = read_message(b"Subject: a b\n\nb a a c\n")
    (hashes,) = paper_v1.extract(message)
    assert sorted(memoryview(hashes).cast("I")) == sorted(paper_v1.name_features(message)[0])
    assert len(hashes) == 3 * 4


def test_an_empty_message_has_no_features():
    assert paper_v1.extract(read_message(b"")) == (b"",)


def test_half_a_surrogate_pair_from_utf7_is_a_word_like_any_other():
    raw = b"Subject: =?utf-7?q?+2AA-?=\nContent-Type: text/plain; charset=utf-7\n\nhi +2AA-\n"
    assert "hi" in words(raw)
    assert len(paper_v1.extract(read_message(raw))[0]) == 4 * len(words(raw))


def test_the_limit_on_features_holds(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_FEATURES", 2)
    assert len(paper_v1.extract(read_message(b"Subject: a b\n\nc d\n"))[0]) == 2 * 4
