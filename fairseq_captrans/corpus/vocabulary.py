"""Each language's one dictionary, and its BPE codes if it has any."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from pathlib import Path

from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.stored.manifest import codes_file, dictionary_file, end_token
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.text.subwords import MARK, learn_merges, segmenter


def write_vocabulary(corpus: Corpus, language: str, word_counts: Counter[str], folder: Path) -> int:
    """Write the dictionary and the codes, and return the size of the dictionary."""
    from fairseq.data import Dictionary  # not at the top: worker processes import this package, and need no torch

    merges, min_count = corpus.bpe[language], corpus.min_count[language]
    codes = learn_merges(word_counts, merges) if merges else ""
    if codes:
        (folder / codes_file(language)).write_text(codes, encoding="utf-8", newline="\n")
    segment = segmenter(codes)
    dictionary = Dictionary()
    for word, count in word_counts.items():
        for token in segment([word]):
            dictionary.add_symbol(token, n=count)
    for character in {character for word in word_counts for character in word} if codes else ():
        for token in (character, character + MARK):  # so that any word of these characters can be spelt
            if token not in dictionary or dictionary.get_count(dictionary.index(token)) < min_count:
                dictionary.add_symbol(token, n=min_count)
    # No filler words to round the size up: a model could say them.
    dictionary.finalize(threshold=min_count, padding_factor=1)
    if word_counts and len(dictionary) == dictionary.nspecial:
        raise UserError(f"no {language!r} word occurs {min_count} times", "Lower min_count.", corpus.path)
    dictionary.save(str(folder / dictionary_file(language)))
    return len(dictionary)


def share_tokens(targets: list[str], folder: Path) -> int:
    """Give the targets' dictionaries the same tokens in the same order, and return their size.

    Each keeps its own counts, so a count of 0 marks a token that is not that target's.
    """
    from fairseq.data import Dictionary

    paths = {code: str(folder / dictionary_file(code)) for code in targets}
    counts = {}
    for code, path in paths.items():
        own = Dictionary.load(path)
        counts[code] = Counter({end_token(code): 1} | dict(zip(own.symbols, own.count, strict=True)))
    for code, path in paths.items():
        shared = Dictionary()
        for token in dict.fromkeys(chain(map(end_token, targets), *counts.values())):
            shared.add_symbol(token, n=counts[code][token])
        shared.save(path)
    return len(shared)
