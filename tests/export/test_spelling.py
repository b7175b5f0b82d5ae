"""The rules of an ONNX folder against the functions that they stand for."""

import random

import pytest

from fairseq_captrans.export.spelling import spelling
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.text.detokenize import from_moses
from fairseq_captrans.text.sentences import as_sentence
from fairseq_captrans.text.subwords import join_subwords, tokens_to_text

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
WORDS = "ein Hund i@@ j@@ js ß ǆa ĸ Phone 3 ẹ́ ́@@ ʻokina ο ж 猫 在@@ の ー ก@@ ิ มา घर ሰው տուն ខ្ ཀ ကြ کتا 😀 𠮷"
SIGNS = "￭. ￭, ， 。 ￭! … „￭ ￭“ (￭ ￭) ¿￭ ▁ ￭ - : + ' \" \\ ] ^ $ ￭।"
SYMBOLS = [*SPECIAL, *WORDS.split(), *SIGNS.split()]


@pytest.mark.parametrize(
    ("language", "mode", "letters"),
    [
        *((code, "natural", "") for code in ("de", "nl", "tr", "zh", "ur")),
        ("hch", "natural", "!'+:"),
        ("de", "paper", ""),
    ],
)
def test_any_tokens_are_spelt_as_a_run_spells_them(language, mode, letters):
    rules, chance = spelling(SYMBOLS, language, mode, letters), random.Random(0)
    for _ in range(2000):
        ids = chance.choices(range(len(SPECIAL), len(SYMBOLS)), k=chance.randrange(6))
        text = tokens_to_text([SYMBOLS[index] for index in ids])
        expected = as_sentence(text, language, letters) if mode == "natural" else text
        assert rules.text([*ids, EOS, EOS]) == expected, [SYMBOLS[index] for index in ids]


@pytest.mark.parametrize(
    ("tokens", "language", "caption"),
    [("i@@ js ￭,", "nl", "IJs."), ("猫 在@@ 草地", "zh", "猫在草地。"), ("1 2", "de", "1 2"), ("j@@ a", "nl", "Ja.")],
)
def test_a_vocabulary_may_lack_whole_kinds_of_characters(tokens, language, caption):
    symbols = [*SPECIAL, *tokens.split()]
    assert spelling(symbols, language, "natural").text(list(range(len(SPECIAL), len(symbols)))) == caption


@pytest.mark.parametrize("language", ["de", "en", "fr", "ko"])
def test_adopted_tokens_are_joined_as_a_run_joins_them(language):
    phrases = "ein|dogs|Ba@@ ll|s|3|well @-@ known|km / h|10 : 30|a &apos;s|l&apos; eau|&@@ quot;|&quot;|&apos;|„|“"
    others = "猫|의|R &amp; D|&#91;|&#93;|(|)|,|.|...|!|%|$|¿|e ́ t"
    phrases = [phrase.split() for phrase in f"{phrases}|{others}".split("|")]
    symbols = [*SPECIAL, *dict.fromkeys(token for phrase in phrases for token in phrase)]
    rules, chance = spelling(symbols, language, "natural", adopted=True), random.Random(0)
    for _ in range(1000):
        tokens = [token for phrase in chance.choices(phrases, k=chance.randrange(7)) for token in phrase]
        expected = as_sentence(from_moses(" ".join(join_subwords(tokens)), language), language)
        assert rules.text([*map(symbols.index, tokens), EOS]) == expected, tokens
