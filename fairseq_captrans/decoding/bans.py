"""The tokens that a hypothesis may not go on with: those that repeat a phrase, or that end it too early."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from fairseq_captrans.decoding.options import Search
from fairseq_captrans.metrics.checks import PHRASE_CHARACTERS, PHRASE_WORDS
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.text.subwords import MARK
from fairseq_captrans.text.words import GLUE, is_unspaced, plain_words

# A word cannot end a caption if it was seen this often, and was last in no more than this share of the cases.
LEAST_OCCURRENCES, MOST_ENDINGS = 10, 0.03

_FULL_STOP = regex.compile(r"[\p{Sentence_Terminal}…།]")


class Word(NamedTuple):
    first_token: int
    units: tuple[str, ...]  # as captions are scored: "T-Shirt" is "t" and "shirt", and a Chinese word its characters

    @property
    def plain(self) -> str:
        return "".join(self.units)


class Vocabulary:
    """What a search knows of the tokens that a network writes."""

    def __init__(self, symbols: Sequence[str], non_final_words: Collection[str] = (), letters: str = "") -> None:
        self.symbols, self.non_final_words, self.letters = symbols, frozenset(non_final_words), letters
        self._whole_words: dict[int, Word] = {}  # the tokens met so far that are a word by themselves

    def words(self, tokens: Iterable[int]) -> list[Word]:
        """The whole words among `tokens`. Punctuation is none."""
        words, spelling, first = [], "", EOS
        for token in tokens:
            if not spelling and token in self._whole_words:
                words.append(self._whole_words[token])
                continue
            symbol, first = self.symbols[token], first if spelling else token
            if symbol.endswith(MARK):
                spelling += symbol.removesuffix(MARK)
            elif token != EOS:
                if units := _units(spelling + symbol, self.letters):
                    words.append(Word(first, units))
                    if not spelling:
                        self._whole_words[token] = words[-1]
                spelling = ""
        return words

    def is_inside_a_word(self, tokens: Sequence[int]) -> bool:
        return bool(tokens) and self.symbols[tokens[-1]].endswith(MARK)

    def in_any_case(self, token: int) -> list[int]:
        return self._by_spelling[_folded(self.symbols[token])]

    @cached_property
    def _by_spelling(self) -> dict[str, list[int]]:
        tokens = defaultdict(list)
        for token, symbol in enumerate(self.symbols):
            tokens[_folded(symbol)].append(token)
        return tokens

    @cached_property
    def endings(self) -> list[int]:
        """With the full stops, or a caption would write one first and then have to go on."""
        stops = (token for token, symbol in enumerate(self.symbols) if _FULL_STOP.search(symbol))
        return [EOS, *(token for token in stops if not _units(self.symbols[token], self.letters))]


def learn_non_final_words(sentences: Iterable[Sequence[int]], symbols: Sequence[str], letters: str = "") -> list[str]:
    """The words that are common in `sentences` and hardly ever last, such as articles. It needs no list or grammar."""
    vocabulary, seen, last = Vocabulary(symbols, letters=letters), Counter[str](), Counter[str]()
    for sentence in sentences:
        words = [word.plain for word in vocabulary.words(sentence)]
        seen.update(words)
        last.update(words[-1:])
    return sorted(
        word for word, count in seen.items() if count >= LEAST_OCCURRENCES and last[word] <= MOST_ENDINGS * count
    )


def banned_tokens(tokens: Sequence[int], search: Search, vocabulary: Vocabulary | None) -> list[int]:
    """What may not follow `tokens`."""
    banned = _repeating_tokens(tokens, search.no_repeat_ngram_size) if search.no_repeat_ngram_size else []
    if not (search.ban_repeats or search.ban_unfinished):
        return banned
    assert vocabulary is not None, "these bans are about words, and need to know how they are spelt"
    if vocabulary.is_inside_a_word(tokens):
        return banned + vocabulary.endings if search.ban_unfinished else banned
    words = vocabulary.words(tokens)
    if search.ban_repeats:  # at a word's first token: a ban on its last would leave it misspelt
        banned += [token for word in _repeating_words(words) for token in vocabulary.in_any_case(word.first_token)]
    if search.ban_unfinished and (not words or words[-1].plain in vocabulary.non_final_words):
        banned += vocabulary.endings
    return banned


def _repeating_tokens(tokens: Sequence[int], size: int) -> list[int]:
    """Those that would complete an n-gram for the second time."""
    latest = tokens[len(tokens) - size + 1 :]
    return [tokens[end] for end in range(size - 1, len(tokens)) if tokens[end - size + 1 : end] == latest]


def _repeating_words(words: list[Word]) -> list[Word]:
    """Those that would complete a phrase for the second time."""
    units = [unit for word in words for unit in word.units]
    if len(units) == len(words) and (not units or units.count(units[-1]) == 1):
        return []  # the usual case: a phrase can only come again if its latest word has come before
    size = PHRASE_CHARACTERS if 2 * sum(map(is_unspaced, units)) > len(units) else PHRASE_WORDS
    banned, start = [], 0
    for word in words:
        lead = max(0, size - len(word.units))  # how much of the phrase must stand before this word
        if lead <= start and units[start - lead : start] == units[len(units) - lead :]:
            banned.append(word)
        start += len(word.units)
    return banned


@lru_cache(maxsize=1 << 16)
def _units(word: str, letters: str) -> tuple[str, ...]:
    """A sign inside a word may be a letter of its language, so only hyphens divide it."""
    plain = plain_words(word, "", letters)
    if not plain or any(map(is_unspaced, plain)):
        return tuple(plain)
    whole = _folded(word).replace(GLUE, "")
    return (whole,) if "-" in letters else tuple(filter(None, whole.split("-")))


def _folded(text: str) -> str:
    """Turkish's two letters i count as one, so that its capitals match their small letters too."""
    return text.replace("İ", "i").replace("ı", "i").lower()
