import unicodedata
from collections import Counter

import pytest

from fairseq_captrans.text.subwords import join_subwords, learn_merges, segmenter
from fairseq_captrans.text.words import join_words, plain_words, split_words


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", 'A man\'s dog (brown) & a "red" ball, 3.5 m away.'),
        ("de", "Zwei Männer in T-Shirts sitzen, essen und lachen!"),
        ("fr", "L'homme s'assoit près d'un arbre."),
        ("zh", "两个孩子在踢球。"),
    ],
)
def test_natural_text_survives_tokens_and_back(language, text):
    words = split_words(text, language, "natural")
    assert len(words) > len(text.split())
    assert join_words(words) == text


def test_paper_mode_is_lower_case_without_punctuation_and_symbols():
    assert split_words("Ein T-Shirt,\tfür\u00a05 € – „Größe“!", "de", "paper") == [
        "ein",
        "t",
        "shirt",
        "für",
        "5",
        "größe",
    ]


@pytest.mark.parametrize("mode", ["natural", "paper"])
def test_no_text_becomes_a_special_token(mode):
    words = split_words("<unk> </s> <pad> <s> a@@ @@", "en", mode)
    assert not {"<unk>", "</s>", "<pad>", "<s>"} & set(words)
    assert not any(word.endswith("@@") for word in words)


@pytest.mark.parametrize("mode", ["natural", "paper"])
@pytest.mark.parametrize(("language", "word"), [("yo", "ọ̀rẹ́"), ("fa", "بچه\u200cها"), ("hi", "लड़की"), ("de", "bär")])
def test_no_word_is_cut_at_a_mark_or_a_joiner(mode, language, word):
    assert split_words(unicodedata.normalize("NFD", word), language, mode) == [unicodedata.normalize("NFC", word)]


def test_lower_casing_follows_the_language():
    assert plain_words("İki Irmak", "tr") == ["iki", "ırmak"]
    assert plain_words("Ice", "en") == ["ice"]


def test_subwords_join_into_the_words_again():
    segment = segmenter(learn_merges(Counter({"hundehütte": 3, "hunde": 5, "hütte": 4}), 8))
    tokens = segment(["hundehütten", "hunde"])
    assert len(tokens) > 2
    assert join_subwords(tokens) == ["hundehütten", "hunde"]


def test_a_word_that_breaks_off_shows_no_mark():
    assert join_subwords(["ein", "hun@@"]) == ["ein", "hun"]


@pytest.mark.parametrize("counts", [{"狗": 5}, {"ab": 1}, {}])
def test_text_without_anything_to_merge_keeps_whole_words(counts):
    assert segmenter(learn_merges(counts, 10))(["abc"]) == ["abc"]
