"""Parallel text from a folder of `fairseq-preprocess`, turned back into sentences."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from fairseq_captrans.errors import UserError
from fairseq_captrans.text.words import base_language, without_leftovers


def read_data_bin(folder: Path, languages: tuple[str, ...]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The training pairs, without BPE and detokenised, so that they take the same path as raw text."""
    pairs = ("-".join(languages), "-".join(reversed(languages)))
    prefixes = [[folder / f"train.{pair}.{code}" for code in languages] for pair in pairs]
    found = next((both for both in prefixes if all(Path(f"{prefix}.idx").exists() for prefix in both)), None)
    if found is None or not all((folder / f"dict.{code}.txt").exists() for code in languages):
        problem = f"there is no train.{pairs[0]} with its dictionaries here"
        raise UserError(problem, "Give the --destdir of fairseq-preprocess.", folder)
    try:
        yield from enumerate(zip(*map(_sentences, found, languages), strict=True), 1)
    except ValueError as error:
        raise UserError(f"its files do not fit together ({error})", "Run fairseq-preprocess again.", folder) from error


def _sentences(prefix: Path, language: str) -> Iterator[str]:
    from fairseq.data import Dictionary, data_utils
    from sacremoses import MosesDetokenizer

    symbols = Dictionary.load(str(prefix.with_name(f"dict.{language}.txt"))).symbols
    sentences, detokenizer = data_utils.load_indexed_dataset(str(prefix)), MosesDetokenizer(base_language(language))
    for row in range(len(sentences)):
        tokens = " ".join(symbols[index] for index in sentences[row][:-1].tolist())
        if "\u2581" in tokens:  # SentencePiece, which marks the spaces themselves
            yield data_utils.post_process(tokens, "sentencepiece")
        else:
            yield detokenizer.detokenize(without_leftovers(tokens).split(), unescape=False)
