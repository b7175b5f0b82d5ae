"""From tokens to a caption, as rewriting rules that the regular expressions of any programming language can apply.

They do what `sentence_of` and `as_sentence` do. Python's `re` knows no classes of Unicode, so a rule lists those of
the vocabulary's characters that it concerns. Most are found by trying each character on `as_sentence`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import regex
from sacremoses.util import is_cjk

from fairseq_captrans.modules.symbols import UNK
from fairseq_captrans.stored.onnx_folder import Spelling
from fairseq_captrans.text.sentences import as_sentence
from fairseq_captrans.text.subwords import MARK
from fairseq_captrans.text.words import GLUE, SPACE, TextMode, base_language, is_unspaced

Rules = list[tuple[str, str]]

_ESCAPES = {"apos": "'", "quot": '"', "lt": "<", "gt": ">", "#91": "[", "#93": "]", "#124": "|", "amp": "&"}
_START, _END = "(?<![^ ])", "(?![^ ])"  # of a word


def spelling(
    symbols: Sequence[str], language: str, mode: TextMode, letters: str = "", *, adopted: bool = False
) -> Spelling:
    """`adopted` symbols are the tokens of Moses, not ours."""
    tokens = ["" if token <= UNK else symbol for token, symbol in enumerate(symbols)]
    alphabet = sorted({" ", *"".join(tokens), *(_ESCAPES.values() if adopted else ())})
    rules = _joining_as_moses(alphabet, base_language(language)) if adopted else _joining(alphabet)
    if mode == "natural":
        sentence = partial(as_sentence, language=language, letters=letters)
        loose = _one_of(character for character in alphabet if sentence(f"1{character}") == "1")
        capitals = _capitals(alphabet, sentence)
        alphabet = sorted({*alphabet, *"".join(capitals.values())})
        rules += [(f"{loose}+$", ""), *_capitalizing(alphabet, capitals), *_full_stops(alphabet, sentence)]
    return Spelling(language, tokens, rules)


def _joining(alphabet: list[str]) -> Rules:
    unspaced = _one_of(filter(is_unspaced, alphabet))
    return [
        (f"{MARK}( |$)", ""),
        (f"{_START}({unspaced}[^ ]*) (?={unspaced})", rf"\1{GLUE}"),
        (f" ?{GLUE} ?", ""),
        (f"[ {SPACE}]+", " "),
        ("^ | $", ""),
    ]


def _joining_as_moses(alphabet: list[str], language: str) -> Rules:
    """As `from_moses`. Each sign is given the glue that our own tokens carry."""
    letter, word, mark = (_one_of(_of_class(kind, alphabet)) for kind in (r"\p{L}", r"\w", r"\p{M}"))
    opening = _one_of(_of_class(r"\p{Sc}(\[{¿¡", alphabet))
    rules = [(f"{MARK}( |$)", ""), (" +$", ""), (" @-@ ", "-")]
    rules += [(f"&{name};", sign) for name, sign in _ESCAPES.items()]
    rules += [(f"(?<={word}) ([/_]|{mark}+) (?={word})", r"\1"), (r"(?<=\d) : (?=\d)", ":")]
    rules += [(f"(?<={word}) ' (?=s(?!{word}))", "'")]

    no_possessive = "(?<!s )" * (language == "en")
    for before, quote in (("", '["„“]'), (no_possessive, "'")):  # they open and close in turn
        rules += [(f"{_START}{before}({quote})( (?:.*? )??)({quote}){_END}", rf"\1{GLUE}\2{GLUE}\3")]
        rules += [(f"{_START}{before}({quote}){_END}", rf"\1{GLUE}")]
    if language == "en":
        rules += [(f" '(?={letter}| |$)", f" {GLUE}'")]
    if language in ("fr", "it", "ga"):
        rules += [(f"(?<={letter}') (?={letter})", "")]
    if language != "ko":
        unspaced = _one_of(filter(is_cjk, alphabet))
        rules += [(f"(?<={unspaced}) (?={unspaced})", "")]
    rules += [(f"{_START}({opening}+){_END}", rf"\1{GLUE}")]
    rules += [(rf"{_START}([,.?!:;\\%}}\])]+){_END}", rf"{GLUE}\1")]
    if language == "fr":
        rules += [(rf"{GLUE}? {GLUE}(?=[?!:;\\%]{_END})", " ")]
    return [*rules, (f" ?{GLUE} ?", ""), (""" (?=["'][.,!?]*$)""", "")]


def _capitals(alphabet: list[str], sentence: Callable[[str], str]) -> dict[str, str]:
    """Of each small letter; and first of "ij", where both of its letters change."""
    found = {start: sentence(f"{start}1").rpartition("1")[0] for start in ("ij", *_of_class(r"\p{Ll}", alphabet))}
    return {start: capital for start, capital in found.items() if capital not in (start, "Ij", "İj")}


def _capitalizing(alphabet: list[str], capitals: dict[str, str]) -> Rules:
    opening, small, letter = (_one_of(_of_class(kind, alphabet)) for kind in (r"\p{P}\s", r"\p{Ll}\p{M}", r"\p{L}"))
    # A mark goes before a first word in lower case, so that each letter's own rule is short. No token holds a tab.
    marking = (f"^({opening}*)(?={_one_of(start[0] for start in capitals)}{small}*(?!{letter}))", "\\1\t")
    return [marking, *((f"\t{start}", capital) for start, capital in capitals.items()), ("\t", "")]


def _full_stops(alphabet: list[str], sentence: Callable[[str], str]) -> Rules:
    """The last letter decides which one a caption gets."""
    by_stop, signs = defaultdict(list), []
    for character in alphabet:
        if stop := sentence(f"1{character}1").rpartition("1")[2]:
            by_stop[stop].append(character)
        elif not sentence(f"A{character}1").endswith("1"):  # or it is a letter of a script without full stops
            signs.append(character)
    ending = _one_of(sign for sign in signs if sentence(f"A{sign}") == f"A{sign}")
    closing = _one_of(sign for sign in signs if sentence(f"A…{sign}") == f"A…{sign}")
    return [
        (f"^(?!.*{ending}{closing}*$)(.*{_one_of(own)}{_one_of(signs)}*)$", rf"\1{stop}")
        for stop, own in by_stop.items()
    ]


def _of_class(kind: str, alphabet: list[str]) -> list[str]:
    return regex.findall(f"[{kind}]", "".join(alphabet))


def _one_of(characters: Iterable[str]) -> str:
    """Signs go by their numbers, which every dialect reads alike."""
    escaped = (f"\\u{ord(one):04x}" if one.isascii() and not one.isalnum() else one for one in characters)
    listed = "".join(escaped)
    return f"[{listed}]" if listed else r"[^\s\S]"
