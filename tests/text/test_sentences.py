import pytest

from fairseq_captrans.text.sentences import as_sentence
from fairseq_captrans.text.words import plain_words


@pytest.mark.parametrize(
    ("language", "written", "sentence"),
    [
        ("de", "ein Hund rennt", "Ein Hund rennt."),
        ("de", "Ein Hund rennt, ", "Ein Hund rennt."),
        ("de", "Ein Schild sagt „Halt!“", "Ein Schild sagt „Halt!“"),
        ("en", "iPhones on a table", "iPhones on a table."),
        ("en", "2 dogs (brown)", "2 dogs (brown)."),
        ("es", "¡un perro!", "¡Un perro!"),
        ("tr", "iki köpek", "İki köpek."),
        ("nl", "ijs op een bord", "IJs op een bord."),
        ("ka", "ძაღლი გარბის", "ძაღლი გარბის."),
        ("zh-Hans", "一个人穿着T", "一个人穿着T。"),
        ("jpn", "机の上のコーヒー", "机の上のコーヒー。"),
        ("hi", "एक कुत्ता दौड़ रहा है", "एक कुत्ता दौड़ रहा है।"),
        ("ar", "كلب يجري", "كلب يجري."),
        ("ur", "ایک کتا", "ایک کتا۔"),
        ("th", "สุนัขวิ่ง", "สุนัขวิ่ง"),
        ("de", "", ""),
    ],
)
def test_a_caption_becomes_a_sentence_and_keeps_its_score(language, written, sentence):
    assert as_sentence(written, language) == sentence == as_sentence(sentence, language)
    assert plain_words(sentence, language) == plain_words(written, language)
