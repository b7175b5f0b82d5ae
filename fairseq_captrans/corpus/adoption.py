"""Taking over the dictionaries and BPE codes of a `data_bin`, so that captions have the ids of its translator."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.data_bin import read_data_bin, read_dictionary
from fairseq_captrans.formats.lines import read_text
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.stored.manifest import codes_file, dictionary_file
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.text.adopted import Tokenization, find_tokenization
from fairseq_captrans.text.detokenize import has_our_tokens, has_sentence_pieces
from fairseq_captrans.text.subwords import MARK, join_subwords, segmenter

ROWS_IN_THE_SAMPLE = 1000
_OVERRULED = ("vocabulary", "extra_words", "min_count", "bpe")
_VERSION_LINE = "#version: 0.2"


@dataclass(frozen=True)
class AdoptedVocabulary:
    language: str
    dictionary: Any
    codes: str  # in subword-nmt's format; empty for whole words
    tokenization: Tokenization | None  # None if the tokens are of our own kind

    def write(self, folder: Path) -> int:
        """Returns the size of the dictionary."""
        self.dictionary.save(str(folder / dictionary_file(self.language)))
        if self.codes:
            (folder / codes_file(self.language)).write_text(self.codes, encoding="utf-8", newline="\n")
        return len(self.dictionary)


def adopt(corpus: Corpus) -> dict[str, AdoptedVocabulary]:
    """By language; nothing unless `corpus.toml` asks for it."""
    if corpus.adoption is None:
        return {}
    if overruled := [key for key in _OVERRULED if key in corpus.given_keys]:
        say(f"warning: adopt_dictionaries overrules {' and '.join(overruled)}")
    folder, languages = corpus.adoption.data_bin, (corpus.pivot, corpus.target)
    pairs = list(islice(read_data_bin(SourceFile(folder), languages), ROWS_IN_THE_SAMPLE))
    return {
        code: _adopt_one(folder, code, [pair[side] for pair in pairs], corpus.adoption.codes.get(code))
        for side, code in enumerate(languages)
    }


def _adopt_one(folder: Path, language: str, sample: list[str], codes_path: Path | None) -> AdoptedVocabulary:
    path = folder / dictionary_file(language)
    if not path.is_file():
        raise UserError(f"there is no {path.name} to adopt", "Give the --destdir of fairseq-preprocess.", folder)
    dictionary = read_dictionary(path)
    instead = "Leave adopt_dictionaries out: the pairs can still train a translator of the plugin's."
    if len(dictionary.indices) < len(dictionary):
        raise UserError("this dictionary has a token twice", instead, path)
    if has_sentence_pieces(sample):
        raise UserError(f"the {language!r} text is in SentencePiece's pieces, which cannot be adopted", instead, folder)

    sample = [line for line in sample if "<unk>" not in line] or sample
    codes = _read_codes(codes_path) if codes_path else ""
    segment, rows = segmenter(codes, dictionary.indices), [line.split() for line in sample]
    if not codes and any(f"{MARK} " in line for line in sample):
        remedy = 'Add bpe_codes = "the file of subword-nmt or fastBPE that split it".'
        raise UserError(f"the {language!r} text is in subwords", remedy, folder)
    if 10 * sum(segment(join_subwords(tokens)) != tokens for tokens in rows) > len(rows):
        remedy = "Give bpe_codes the file that split that text; or one for each language, as in { en = ..., de = ... }."
        raise UserError(
            f"these codes do not give the subwords of the {language!r} text in {folder}", remedy, codes_path
        )
    if has_our_tokens(sample):
        return AdoptedVocabulary(language, dictionary, codes, None)
    if not (tokenization := find_tokenization([" ".join(join_subwords(tokens)) for tokens in rows], language)):
        problem = f"the {language!r} text was split into words neither by Moses nor at its spaces"
        raise UserError(f"{problem}, so captions cannot be split like it", instead, folder)
    return AdoptedVocabulary(language, dictionary, codes, tokenization)


def _read_codes(path: Path) -> str:
    """fastBPE's are subword-nmt's with a count on each line, and without the line that names the version."""
    lines = read_text(SourceFile(path)).rstrip("\r\n").replace("\r\n", "\n").split("\n")
    if all(re.fullmatch(r"[^ ]+ [^ ]+ \d+", line) for line in lines):
        lines = [_VERSION_LINE, *(line.rpartition(" ")[0] for line in lines)]
    for number, line in enumerate(lines, 1):
        if not re.fullmatch(r"#version: 0\.[12]" if line.startswith("#version:") else r"[^ ]+ [^ ]+", line):
            raise UserError(
                "this line is no merge of two pieces", "Give subword-nmt's or fastBPE's codes.", path, number
            )
    if lines[-1].startswith("#version:"):
        raise UserError("these codes have no merges", "Give subword-nmt's or fastBPE's codes.", path)
    return "".join(f"{line}\n" for line in lines)
