"""Splitting text into words, and joining them again."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, Literal

import regex

from fairseq_captrans.text.letters import disguised, likely_letters, signs_of, undisguised

TextMode = Literal["natural", "paper"]

# Moses's detokeniser knows the spacing of a few languages. These two record it instead, so that every language's own
# comes back: GLUE stands where the text had no space, and SPACE where a script without spaces had one.
GLUE, SPACE = "\uffed", "\u2581"
_LOOKALIKES = str.maketrans({GLUE: "\u25a0", SPACE: "_"})
_GLUED = regex.compile(rf" ?{GLUE} ?")

_LEFTOVERS = regex.compile(r"@@(?: |$)| @-@ |<unk>|&(?:amp;)*#?\w+;")
_INVISIBLE = regex.compile(r"[\u00ad\ufeff]")  # the soft hyphen, and a byte order mark left by joining files
_SEPARATORS = regex.compile(r"[\p{Cc}\u200b]")
_PUNCTUATION_AND_SYMBOLS = regex.compile(r"[\p{P}\p{S}][\ufe0e\ufe0f\u200d]*")  # with what binds emoji together
_UNSPACED = r"(?![\p{P}\p{S}])[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_UNSPACED_CHARACTER = regex.compile(rf"(?={_UNSPACED})\X[\p{{M}}\u200c\u200d]*")
_HAN_RUN_OR_CHARACTER = regex.compile(rf"((?:[\u4e00-\u9fff](?![\p{{M}}\u200c\u200d]))+)|{_UNSPACED_CHARACTER.pattern}")
_MAYBE_UNSPACED = re.compile("[\u0e00-\U0010ffff]")  # a quick test that spares most text the slow one
_UNSPACED_WORD = regex.compile(_UNSPACED)
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]")
_WORD_OR_SIGN = regex.compile(r"[\p{L}\p{N}\p{M}\u200c\u200d]+|\S")


def split_words(text: str, language: str, mode: TextMode, letters: str = "") -> list[str]:
    """The mode "natural" keeps case and punctuation, and joining gives the text back. "paper" drops both.

    Here and below, the signs in `letters` are no punctuation, and stay in their words.
    """
    text = without_leftovers(text)
    if mode == "paper":
        return _plain(text, language, letters, by_word=True)
    text = disguised(_clean(text).translate(_LOOKALIKES), letters)
    segmented = _segment(text, by_word=is_chinese(language))
    words = moses_tokenizer(language).tokenize(segmented, escape=False)
    if "".join(words) != "".join(text.split()):  # it rewrites a few strings, such as its own placeholders
        words = _WORD_OR_SIGN.findall(segmented)
    marked = _record_spacing(words, text)
    return [undisguised(word, letters) for word in marked] if letters else marked


def join_words(words: list[str]) -> str:
    """For either mode, and for any order of words that a model may put them in."""
    pieces = [word if _spaced(before, word) else GLUE + word for before, word in pairwise(["", *words])]
    return " ".join(_GLUED.sub("", " ".join(pieces)).replace(SPACE, " ").split())


def plain_words(text: str, language: str, letters: str = "") -> list[str]:
    """The form that is scored: that of the mode "paper", but by character in Chinese, so no segmenter moves a score."""
    return _plain(text, language, letters, by_word=False)


def plain_sentences(texts: Iterable[str], language: str, letters: str = "") -> list[list[str]]:
    """The plain words of those that have any."""
    return [words for text in texts if (words := plain_words(text, language, letters))]


def missed_letters(texts: Sequence[str], language: str, letters: str) -> tuple[str, str] | None:
    """If `texts` plainly have more signs for letters than `letters`: a sentence that says so, and all those signs."""
    missed = [sign for sign in likely_letters(texts, base_language(language)) if sign not in letters]
    if not missed:
        return None
    problem = f"the {language!r} text has {' and '.join(missed)} inside words, and scores drop these as punctuation"
    return problem, signs_of(letters + "".join(missed))


def count_words(plain: str) -> int:
    """Of a line of plain words. In a script without spaces, three characters count as one word."""
    words = plain.count(" ") + 1
    characters = len(_UNSPACED_CHARACTER.findall(plain)) if _MAYBE_UNSPACED.search(plain) else 0
    return words - characters + -(-characters // 3)


def is_unspaced(word: str) -> bool:
    """Whether it is of a script that puts no spaces between words."""
    return bool(_UNSPACED_WORD.match(word))


def without_leftovers(text: str) -> str:
    """Undo what other tools leave in text, and a model would learn to say: HTML entities, BPE marks and `<unk>`."""
    while "&" in text or "@" in text or "<" in text:
        text, before = _LEFTOVERS.sub(_undo, text), text
        if text == before:
            break
    return text


def base_language(code: str) -> str:
    """The "pt" of "pt-BR"."""
    return code.replace("_", "-").partition("-")[0].lower()


def is_chinese(code: str) -> bool:
    return base_language(code) in ("zh", "zho", "chi", "cmn")


def has_dotted_i(code: str) -> bool:
    """Whether the capital of i keeps its dot."""
    return base_language(code) in ("tr", "tur", "az", "aze", "crh", "gag")


def _plain(text: str, language: str, letters: str, *, by_word: bool) -> list[str]:
    text = disguised(_clean(text), letters)
    if has_dotted_i(language):
        text = text.replace("I", "ı").replace("İ", "i")
    text = _segment(text, by_word=by_word and is_chinese(language)).lower()
    return undisguised(_PUNCTUATION_AND_SYMBOLS.sub(" ", text), letters).split()


def _undo(found: regex.Match[str]) -> str:
    leftover = found[0]
    return html.unescape(leftover) if leftover[0] == "&" else {" @-@ ": "-", "<unk>": " "}.get(leftover, "")


def _clean(text: str) -> str:
    if not text.isprintable():
        text = _SEPARATORS.sub(" ", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text)


def _segment(text: str, *, by_word: bool) -> str:
    """Put spaces into scripts that have none: around each character with its marks, or else around Chinese words."""
    if not _MAYBE_UNSPACED.search(text):
        return text
    if not by_word:
        return _UNSPACED_CHARACTER.sub(r" \g<0> ", text)
    import rjieba

    return _HAN_RUN_OR_CHARACTER.sub(
        lambda found: f" {' '.join(rjieba.cut(found[1])) if found[1] else found[0]} ", text
    )


def _spaced(before: str, after: str) -> bool:
    """Whether a space stands between two words where nothing says otherwise."""
    return not (is_unspaced(before) and is_unspaced(after))


def _record_spacing(words: list[str], text: str) -> list[str]:
    """Punctuation carries the glue, so that a word is the same token wherever it stands."""
    marked, end = words[:1], text.find(words[0]) + len(words[0]) if words else 0
    for before, word in pairwise(words):
        start = text.index(word, end)
        had_space, end = start > end, start + len(word)
        if had_space == _spaced(before, word):
            marked.append(word)
        elif had_space:
            marked += [SPACE, word]
        elif not _WORD.match(word):
            marked.append(GLUE + word)
        elif not _WORD.match(before[-1]):
            marked[-1:] = [marked[-1] + GLUE, word]
        else:
            marked += [GLUE, word]
    return marked


@cache
def moses_tokenizer(language: str) -> Any:
    from sacremoses import MosesTokenizer

    tokenizer = MosesTokenizer(base_language(language))
    # Its own pattern takes combining marks and joiners for punctuation, and cuts words at them.
    tokenizer.PAD_NOT_ISALNUM = regex.compile(r"([^\p{L}\p{N}\p{M}\u200c\u200d\s.'`,\-])"), r" \1 "
    return tokenizer
