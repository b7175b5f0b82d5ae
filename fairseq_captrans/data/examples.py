"""One table's examples, and batches of them in fairseq's usual layout."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq.data import FairseqDataset
from fairseq.data.indexed_dataset import MMapIndexedDataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairseq_captrans.modules.network import shift_right
from fairseq_captrans.modules.symbols import EOS, PAD
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.vision.store import FeatureStore

Batch = dict[str, Any]

ROWS_AT_A_TIME = 10_000


class Example(NamedTuple):
    id: int
    source: Tensor  # features (R, D) or tokens (S,)
    target: Tensor
    pivot: Tensor | None = None  # beside a photo, for a model that reads both
    photo: int | None = None  # its place in the stores


class TextColumn:
    """A table's sentences in one language: `count` rows of a fairseq binary file, from `first` on."""

    def __init__(self, prefix: Path, first: int, count: int) -> None:
        self._sentences, self._first = MMapIndexedDataset(str(prefix)), first
        self.sizes = self._sentences.sizes[first : first + count].copy()  # a view would outlive the file's mapping

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, row: int) -> Tensor:
        return self._sentences[self._first + row]

    def words(self, rows: np.ndarray) -> set[int]:
        """The ids that occur in `rows`."""
        found: set[int] = set()
        for some in chunks(rows.tolist(), ROWS_AT_A_TIME):
            found.update(torch.cat([self[row] for row in some]).unique().tolist())
        return found


class PhotoColumn:
    """The features of a table's photos, read when asked for. `places` count through all the stores in turn."""

    def __init__(self, stores: Sequence[FeatureStore], places: np.ndarray) -> None:
        self._stores, self.places = stores, places
        self._starts = np.cumsum([0, *map(len, stores)])
        self.sizes = np.concatenate([store.region_counts for store in stores])[places]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> Tensor:
        store, place = self.locate(row)
        return torch.from_numpy(store[place])

    def locate(self, row: int) -> tuple[FeatureStore, int]:
        """The store of a row's photo, and its place there."""
        place = self.places[row]
        store = self._starts.searchsorted(place, side="right") - 1
        return self._stores[store], place - self._starts[store]


class SizedDataset(FairseqDataset):
    """Answers fairseq's questions about sizes for all rows at once, where it would ask about each in turn."""

    sizes: np.ndarray  # (rows, sides)

    def __len__(self) -> int:
        return len(self.sizes)

    def size(self, index: int) -> int:
        return int(self.sizes[index].max())

    num_tokens = size

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return np.maximum.reduce(list(self.sizes.T))[indices]

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> tuple[np.ndarray, list[int]]:
        if max_sizes is None:
            return indices, []
        fits = self.num_tokens_vec(indices) <= np.min(max_sizes)
        return indices[fits], indices[~fits].tolist()


class Examples(SizedDataset):
    def __init__(
        self,
        source: PhotoColumn | TextColumn,
        target: TextColumn,
        rows: np.ndarray | None = None,
        split: str = "train",
        pivot: TextColumn | None = None,
        end: int = EOS,
    ) -> None:
        """With `rows`, only those. Batches carry `split`, since fairseq does not say which set it is validating.

        `end` takes the place of the target's end-of-sentence.
        """
        self.source, self.target, self._pivot, self._split, self._end = source, target, pivot, split, end
        self.rows = np.arange(len(target.sizes), dtype=np.int32) if rows is None else rows
        self.sizes = np.stack([source.sizes[self.rows], target.sizes[self.rows]], axis=1, dtype=np.int32)

    def __getitem__(self, index: int) -> Example:
        row = int(self.rows[index])
        photo = int(self.source.places[row]) if isinstance(self.source, PhotoColumn) else None
        target = self.target[row]
        if self._end != EOS:
            target = target.masked_fill(target == EOS, self._end)
        source = target if self.source is self.target else self.source[row]
        return Example(row, source, target, None if self._pivot is None else self._pivot[row], photo)

    def only(self, rows: np.ndarray, split: str) -> Examples:
        return Examples(self.source, self.target, rows, split, self._pivot, self._end)

    def collater(self, examples: list[Example]) -> Batch:
        return collate(examples) | {"split": self._split} if examples else {}

    def random_choice_in_dataset(self, rng: np.random.RandomState, count: int) -> np.ndarray:
        """For fairseq's sampler, which would otherwise repeat some rows while it leaves others out."""
        passes, rest = divmod(count, len(self))
        some = rng.permutation(len(self))[:rest] if rest else np.arange(0)
        return np.concatenate([np.tile(np.arange(len(self)), passes), some])


class HeldOutExamples(SizedDataset):
    """One target's after another's."""

    def __init__(self, parts: Sequence[Examples], *, by_length: bool) -> None:
        """`by_length` has fairseq batch them in that order, which saves padding, and not in their own."""
        self._places = [(part, index) for part in parts for index in range(len(part))]
        self._by_length, self.collater = by_length, parts[0].collater
        self.sizes = np.concatenate([part.sizes for part in parts])

    def __getitem__(self, index: int) -> Example:
        part, place = self._places[index]
        return part[place]

    def ordered_indices(self) -> np.ndarray:
        return np.lexsort(self.sizes.T) if self._by_length else super().ordered_indices()


def collate(examples: Sequence[Example]) -> Batch:
    """Everything is padded on the right. Features stay in half precision until they are on the device."""
    source, lengths = pad([example.source for example in examples])
    target, target_lengths = pad([example.target for example in examples])
    pivots = [example.pivot for example in examples if example.pivot is not None]
    photos = [example.photo for example in examples if example.photo is not None]
    optional = ({"pivot": pad(pivots)} if pivots else {}) | ({"photos": torch.tensor(photos)} if photos else {})
    return optional | {
        "id": torch.tensor([example.id for example in examples]),
        "nsentences": len(examples),
        "ntokens": int(target_lengths.sum()),
        "net_input": {"src_tokens": source, "src_lengths": lengths, "prev_output_tokens": shift_right(target)},
        "target": target,
    }


def tensors(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """The source, its lengths, and the target."""
    return batch["net_input"]["src_tokens"], batch["net_input"]["src_lengths"], batch["target"]


def pad(sequences: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Features or tokens as one tensor, and their lengths."""
    lengths = [len(sequence) for sequence in sequences]
    if len(set(lengths)) == 1:
        return torch.stack(sequences), torch.tensor(lengths)
    filler = 0 if sequences[0].is_floating_point() else PAD
    return pad_sequence(sequences, batch_first=True, padding_value=filler), torch.tensor(lengths)
