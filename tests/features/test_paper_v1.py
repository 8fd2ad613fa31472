from arcfilter.features import paper_v1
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
