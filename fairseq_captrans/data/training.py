"""The training tables of a `DATA` folder, as one run mixes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from fairseq_captrans.data.epochs import Draw, Epochs
from fairseq_captrans.data.examples import Examples, PhotoColumn, TextColumn
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import PHOTO_TO_TARGET, PIVOT_TO_TARGET, SAMPLE_SPLIT, TAUGHT, Mix, Stream
from fairseq_captrans.modules.symbols import UNK
from fairseq_captrans.stored.manifest import CAPTIONS_OF
from fairseq_captrans.support.errors import UserError

SAMPLE_SIZE = 500
MOST_STREAMS = 16  # of one model; see the seeds below


class Taught(NamedTuple):
    """The pivot captions as a teacher translates them, row by row."""

    text: TextColumn
    scores: np.ndarray  # the mean log-probability of each one's tokens


class TrainingData:
    def __init__(self, data: DataFolder, mix: Mix, teach: Callable[[], Taught]) -> None:
        """`teach` is called only if the mix has a share of taught captions."""
        self._data, self._mix, self._teach = data, mix, teach

    def has(self, stream: Stream) -> bool:
        return bool(self._mix.epoch(self._data.manifest, stream))

    def epochs(
        self, main: Stream, auxiliary: Mapping[str, Stream], *, seed: int, pool: int, first: int, size: int = 0
    ) -> Epochs:
        """An epoch is one pass over `main`, or `size` examples of it. The auxiliary streams are drawn to match."""
        counts = self._counts(main)

        def draw(stream: Stream, weights: Mapping[str, float], number: int) -> Draw:
            corpora = {table: self._examples(table, stream) for table in weights}
            own_seed = seed * MOST_STREAMS + number  # no two streams of any two seeds share one
            return Draw(corpora, weights, size=size or sum(counts.values()), seed=own_seed, pool=pool)

        draws = {
            name: draw(stream, weights, number)
            for number, (name, stream) in enumerate(auxiliary.items(), 1)
            if (weights := self._mix.auxiliary_weights(self._data.manifest, stream))
        }
        return Epochs(draw(main, counts, 0), draws, first)

    def shared_words(self, role: str, one: Stream, other: Stream) -> list[int]:
        """The ids of the words that both streams train on. A dictionary's other rows exist, but mean nothing."""
        return sorted(word for word in self._words(role, one) & self._words(role, other) if word > UNK)

    def captions_by_photo(self, stream: Stream) -> dict[int, list[list[int]]]:
        """The ids of every caption that `stream` trains on, under its photo's place."""
        captions = defaultdict(list)
        for name in self._counts(stream):
            examples = self._examples(name, stream)
            for row, place in zip(examples.rows.tolist(), _subjects(examples).tolist(), strict=True):
                captions[place].append(examples.target[row].tolist())
        return dict(captions)

    def sentence_pairs(self, most: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The ids of pivot sentences and their translations, beginning with those most like the captions."""
        data, tables, pairs = self._data, self._data.manifest.tables, []
        if "triplets" in self._mix.epoch(data.manifest, PIVOT_TO_TARGET):
            pairs.append(data.examples(tables["triplets"], PIVOT_TO_TARGET))
        if TAUGHT in self._mix.epoch(data.manifest, PHOTO_TO_TARGET):
            pivots = data.text(tables[CAPTIONS_OF["pivot"]], "pivot")
            pairs.append(Examples(pivots, self._taught.text, self._taught_rows))
        elif "translations" in self._mix.epoch(data.manifest, PIVOT_TO_TARGET):
            rows = data.most_like_captions(tables["translations"], most)
            pairs.append(data.examples(tables["translations"], PIVOT_TO_TARGET, rows=rows))
        found = (examples[index] for examples in pairs for index in range(len(examples)))
        return [(example.source.numpy(), example.target.numpy()) for example in islice(found, most)]

    def sample(self, stream: Stream) -> tuple[Examples, dict[int, list[str]]]:
        """The same few training photos every time, and by row all their captions in the stream's first table."""
        examples = self._examples(next(iter(self._counts(stream))), stream)
        subjects, references = _subjects(examples), {}
        for subject in np.random.default_rng(0).permutation(np.unique(subjects))[:SAMPLE_SIZE]:
            own = examples.rows[subjects == subject].tolist()
            references[own[0]] = [self._data.ids_to_text(examples.target[row].tolist(), stream.writes) for row in own]
        return examples.only(np.array(sorted(references)), SAMPLE_SPLIT), references

    def _counts(self, stream: Stream) -> dict[str, int]:
        if not self.has(stream):
            chosen = "" if self._mix.train_on == "all" else f" Only the {self._mix.train_on} count under --train-on."
            remedy = f"It needs {stream.needs}.{chosen}"
            raise UserError("there is nothing here for this model to learn", remedy, self._data.path)
        return self._mix.epoch(self._data.manifest, stream)

    def _examples(self, name: str, stream: Stream) -> Examples:
        if name == TAUGHT:
            photos = self._data.photos(self._data.manifest.tables[CAPTIONS_OF["pivot"]])
            return Examples(photos, self._taught.text, self._taught_rows)
        table, limit = self._data.manifest.tables[name], self._mix.max_translation_pairs
        rows = self._data.most_like_captions(table, limit) if name == "translations" and limit else None
        return self._data.examples(table, stream, rows=rows)

    def _words(self, role: str, stream: Stream) -> set[int]:
        words: set[int] = set()
        for name in self._mix.epoch(self._data.manifest, stream):
            words |= self._data.text(self._data.manifest.tables[name], role).words(self._examples(name, stream).rows)
        return words

    @cached_property
    def _taught(self) -> Taught:
        return self._teach()

    @cached_property
    def _taught_rows(self) -> np.ndarray:
        """Those that the teacher is surest of."""
        count = self._mix.epoch(self._data.manifest, PHOTO_TO_TARGET)[TAUGHT]
        return np.sort(np.argsort(-self._taught.scores, kind="stable")[:count])


def _subjects(examples: Examples) -> np.ndarray:
    """What each example is about: the place of its photo, or else its own row."""
    return examples.source.places[examples.rows] if isinstance(examples.source, PhotoColumn) else examples.rows
