"""Splitting text into words, and joining them again."""

from __future__ import annotations

import unicodedata
from functools import cache
from typing import Any, Literal

import regex

TextMode = Literal["natural", "paper"]

_INVISIBLE = regex.compile(r"[\u00ad\ufeff]")  # the soft hyphen, and a byte order mark left by joining files
_SEPARATORS = regex.compile(r"[\p{Cc}\u200b]")
_PUNCTUATION_AND_SYMBOLS = regex.compile(r"[\p{P}\p{S}]")
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_UNSPACED_CHARACTER = regex.compile(rf"(?={_UNSPACED_SCRIPTS})\X")
_SPACE_IN_UNSPACED_TEXT = regex.compile(rf"(?<={_UNSPACED_SCRIPTS}) (?={_UNSPACED_SCRIPTS})")


def split_words(text: str, language: str, mode: TextMode) -> list[str]:
    """In "natural" mode case stays and punctuation is split off; in "paper" mode both go."""
    if mode == "paper":
        return plain_words(text, language)
    return _moses(language)[0].tokenize(_clean(text), escape=False)


def join_words(words: list[str], language: str, mode: TextMode) -> str:
    text = " ".join(words) if mode == "paper" else _moses(language)[1].detokenize(words, unescape=False)
    return _SPACE_IN_UNSPACED_TEXT.sub("", text)


def plain_words(text: str, language: str) -> list[str]:
    """Lower case, without punctuation and symbols: the paper's form of text, and the form that is scored."""
    text = _clean(text)
    if base_language(language) in ("tr", "az"):
        text = text.replace("I", "ı").replace("İ", "i")
    return _PUNCTUATION_AND_SYMBOLS.sub(" ", text.lower()).split()


def base_language(code: str) -> str:
    """ "pt" for "pt-BR"."""
    return code.replace("_", "-").partition("-")[0].lower()


def _clean(text: str) -> str:
    if not text.isprintable():
        text = _SEPARATORS.sub(" ", _INVISIBLE.sub("", text))
    if text.isascii():
        return text
    # A script without spaces has no words to split at, so each character, with its marks, counts as one.
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFC", text))


@cache
def _moses(language: str) -> tuple[Any, Any]:
    from sacremoses import MosesDetokenizer, MosesTokenizer

    tokenizer = MosesTokenizer(base_language(language))
    # Its own pattern takes combining marks and joiners for punctuation, and cuts words at them.
    tokenizer.PAD_NOT_ISALNUM = regex.compile(r"([^\p{L}\p{N}\p{M}\u200c\u200d\s.'`,\-])"), r" \1 "
    return tokenizer, MosesDetokenizer(base_language(language))
