"""The second pass over a table: words to ids, in fairseq's binary format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus.tokenize import ROWS_PER_CHUNK, read_words
from fairseq_captrans.modules.symbols import EOS, UNK
from fairseq_captrans.stored.manifest import codes_file, dictionary_file, end_token
from fairseq_captrans.support.parallel import chunks, map_on_every_core
from fairseq_captrans.text.adopted import Tokenization
from fairseq_captrans.text.subwords import Segmenter, segmenter
from fairseq_captrans.text.words import join_words


@dataclass(frozen=True)
class BinaryText:
    path: Path
    start: int  # in bytes
    dtype: type
    sizes: np.ndarray  # of each sentence, end-of-sentence included
    token_counts: np.ndarray  # by id

    @property
    def unknown_share(self) -> float:
        return float(self.token_counts[UNK] / max(self.token_counts[UNK:].sum(), 1))

    def sum_by_sentence(self, values: np.ndarray) -> np.ndarray:
        """For each sentence, the sum over its tokens of `values`, which has one for each id."""
        return np.concatenate(list(self._sums(values)))

    def _sums(self, values: np.ndarray) -> Iterator[np.ndarray]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            for row in range(0, len(self.sizes), ROWS_PER_CHUNK):
                sizes = self.sizes[row : row + ROWS_PER_CHUNK]
                ids: np.ndarray = np.fromfile(file, self.dtype, count=sizes.sum())
                yield np.add.reduceat(values[ids], sizes.cumsum() - sizes)


def binarize(
    words_file: Path, prefix: Path, language: str, vocabulary_size: int, adopted: Tokenization | None = None
) -> BinaryText:
    """Append to `prefix`.bin, with the dictionary and the codes that lie beside them."""
    from fairseq.data import indexed_dataset  # not at the top: the workers need no torch

    dtype = indexed_dataset.best_fitting_int_dtype(vocabulary_size)
    path = Path(indexed_dataset.data_file_path(str(prefix)))
    dictionary = prefix.with_name(dictionary_file(language))
    encode = partial(_encode_chunk, dictionary, language, adopted, dictionary.stat().st_mtime_ns)
    all_sizes, token_counts = [], np.zeros(vocabulary_size, dtype=np.int64)
    # Whole chunks go straight to the file. fairseq's builder would take one sentence at a time, on one core.
    with path.open("ab") as file:
        start = file.tell()
        for ids, sizes in map_on_every_core(encode, chunks(read_words(words_file), ROWS_PER_CHUNK)):
            ids.astype(dtype).tofile(file)
            all_sizes.append(sizes)
            token_counts += np.bincount(ids, minlength=vocabulary_size)
    return BinaryText(path, start, dtype, np.concatenate(all_sizes), token_counts)


def write_indexes(texts: Iterable[BinaryText]) -> None:
    """One .idx for each .bin, over all the texts that were appended to it."""
    from fairseq.data.indexed_dataset import MMapIndexedDataset

    by_file = defaultdict(list)
    for text in sorted(texts, key=lambda text: text.start):
        by_file[text.path].append(text)
    for path, parts in by_file.items():
        with MMapIndexedDataset.Index.writer(str(path.with_suffix(".idx")), parts[0].dtype) as index:
            index.write(np.concatenate([part.sizes for part in parts]).tolist())


def _encode_chunk(
    dictionary: Path, language: str, adopted: Tokenization | None, written_at: int, lines: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    ids_by_token, segment = _load(dictionary, language, written_at)
    ids, sizes = [], []
    for line in lines:
        tokens = segment(adopted.split(join_words(line.split()), language) if adopted else line.split())
        ids += [ids_by_token.get(token, UNK) for token in tokens]
        ids.append(EOS)
        sizes.append(len(tokens) + 1)
    return np.array(ids, dtype=np.int32), np.array(sizes, dtype=np.int32)


@lru_cache(maxsize=1)
def _load(dictionary: Path, language: str, written_at: int) -> tuple[dict[str, int], Segmenter]:
    """Once for each worker. `written_at` tells a dictionary from an earlier one at the same path."""
    entries = [line.rstrip("\n").rpartition(" ")[::2] for line in read_words(dictionary)]
    ids_by_token = {token: index for index, (token, _) in enumerate(entries, UNK + 1)}
    if end_token(language) in ids_by_token:  # it has the other targets' tokens too
        ids_by_token = {token: ids_by_token[token] for token, count in entries if count != "0"}
    codes = dictionary.with_name(codes_file(language))
    return ids_by_token, segmenter(codes.read_text(encoding="utf-8") if codes.exists() else "", ids_by_token)
