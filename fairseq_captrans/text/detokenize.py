"""Turning another tool's tokens back into sentences, so that they take the same path as raw text."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import regex

from fairseq_captrans.text.subwords import tokens_to_text
from fairseq_captrans.text.words import GLUE, base_language, without_leftovers

_WORD_START = "\u2581"  # SentencePiece's
_BYTES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")  # how it spells a character outside its vocabulary
_PARTLY_UNKNOWN = re.compile(r"\S*<unk>\S*")
_SPLIT_ENTITY = re.compile(r"&amp; (?:amp ; )*(?:# )?\w+ ;")  # "&quot;" in the raw text, tokenised and escaped
# Moses's tokeniser cuts these out of words, and its detokeniser leaves them apart: km/h, 10:30, geht's, and accents.
_INSIDE_A_WORD = regex.compile(r" (?<=\w )(?:[/_]|\p{M}(?: ?\p{M})*|(?<=\d ):(?= \d)|'(?= s\b)) (?=\w)")
_BEFORE_A_LAST_QUOTE = re.compile(r""" (?=["'][.,!?]*$)""")
# GPT-2's BPE as fairseq writes it, which is all numbers; then the marks of byte-level BPE, WordPiece and others.
_UNREADABLE = re.compile(r"^\d+( \d+)+$|(^| )(\u0120|##)\w|\w</w>")


def detokenizer(sample: Sequence[str], language: str) -> Callable[[str], str] | None:
    """Chosen once for a whole text, since any one line may hold a stray mark. None if the tokens cannot be read."""
    if _mostly(sample, _UNREADABLE.search):
        return None
    if has_our_tokens(sample):
        return lambda line: tokens_to_text(line.split())
    moses = partial(from_moses, language=language)
    if not has_sentence_pieces(sample):
        return moses
    if looks_tokenized([_from_pieces(line) for line in sample]):
        return lambda line: moses(_from_pieces(line))
    return _from_pieces


def has_our_tokens(sample: Sequence[str]) -> bool:
    """As in a folder from `captrans prepare` with natural text."""
    return _mostly(sample, lambda line: GLUE in line)


def has_sentence_pieces(sample: Sequence[str]) -> bool:
    return not has_our_tokens(sample) and _mostly(sample, lambda line: _WORD_START in line)


def looks_tokenized(sample: Sequence[str]) -> bool:
    return _mostly(sample, lambda line: line.rstrip().endswith(" ."))


def _mostly(sample: Sequence[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(line)) for line in sample) > len(sample)


def _from_pieces(line: str) -> str:
    text = line.replace(" ", "").replace(_WORD_START, " ")
    return _BYTES.sub(lambda found: bytes.fromhex(re.sub("<0x|>", "", found[0])).decode(errors="ignore"), text).strip()


def from_moses(line: str, language: str) -> str:
    """With or without the BPE of subword-nmt or fastBPE."""
    line = line.replace("@@ ", "")
    if "<unk>" in line:  # what is left of such a word is no word
        line = _PARTLY_UNKNOWN.sub("", line)
    line = without_leftovers(_SPLIT_ENTITY.sub(_whole_entity, line))
    line = _INSIDE_A_WORD.sub(lambda found: found[0].replace(" ", ""), line)
    return _BEFORE_A_LAST_QUOTE.sub("", _moses_detokenizer(language).detokenize(line.split(), unescape=False))


@cache
def _moses_detokenizer(language: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(base_language(language))


def _whole_entity(found: re.Match[str]) -> str:
    character = html.unescape("&" + re.sub(r"^&amp; (amp ; )*| ", "", found[0]))
    return character if len(character) == 1 else found[0]  # or else it was no entity: "R & D ;"
