"""The training tables of a `DATA` folder, as one run mixes them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fairseq_captrans.data.epochs import Draw, Epochs
from fairseq_captrans.data.examples import Examples
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import Mix, Stream
from fairseq_captrans.errors import UserError
from fairseq_captrans.modules.symbols import UNK

SAMPLE_SPLIT, SAMPLE_SIZE = "train_sample", 500
MOST_STREAMS = 16  # of one model; see the seeds below


class TrainingData:
    def __init__(self, data: DataFolder, mix: Mix) -> None:
        self._data, self._mix = data, mix

    def has(self, stream: Stream) -> bool:
        return bool(self._mix.epoch(self._data.manifest, stream))

    def epochs(self, main: Stream, auxiliary: Mapping[str, Stream], *, seed: int, pool: int, first: int) -> Epochs:
        """An epoch is one pass over `main`. Those of the auxiliary streams that have data are drawn to its size."""
        counts = self._counts(main)

        def draw(stream: Stream, weights: Mapping[str, float], number: int) -> Draw:
            corpora = {table: self._examples(table, stream) for table in weights}
            own_seed = seed * MOST_STREAMS + number  # no two streams of any two seeds share one
            return Draw(corpora, weights, size=sum(counts.values()), seed=own_seed, pool=pool)

        draws = {
            name: draw(stream, weights, number)
            for number, (name, stream) in enumerate(auxiliary.items(), 1)
            if (weights := self._mix.auxiliary_weights(self._data.manifest, stream))
        }
        return Epochs(draw(main, counts, 0), draws, first)

    def shared_words(self, role: str, one: Stream, other: Stream) -> list[int]:
        """The ids of the words that both streams train on. A dictionary's other rows exist, but mean nothing."""
        return sorted(word for word in self._words(role, one) & self._words(role, other) if word > UNK)

    def sample(self, stream: Stream) -> tuple[Examples, dict[int, list[str]]]:
        """The same few training photos every time, and by row all their captions in the stream's first table."""
        data, name = self._data, next(iter(self._counts(stream)))
        table, rows = data.manifest.tables[name], self._examples(name, stream).rows
        subjects = data.photos(table).places[rows] if stream.reads_photos else rows
        chosen = np.random.default_rng(0).permutation(np.unique(subjects))[:SAMPLE_SIZE]
        text, references = data.text(table, stream.writes), {}
        for subject in chosen:
            own = rows[subjects == subject].tolist()
            references[own[0]] = [data.ids_to_text(text[row].tolist(), stream.writes) for row in own]
        return data.examples(table, stream, split=SAMPLE_SPLIT, rows=np.array(sorted(references))), references

    def _counts(self, stream: Stream) -> dict[str, int]:
        if not self.has(stream):
            chosen = "" if self._mix.train_on == "all" else f" Only the {self._mix.train_on} count under --train-on."
            remedy = f"It needs {stream.needs}.{chosen}"
            raise UserError("there is nothing here for this model to learn", remedy, self._data.path)
        return self._mix.epoch(self._data.manifest, stream)

    def _examples(self, name: str, stream: Stream) -> Examples:
        table, limit = self._data.manifest.tables[name], self._mix.max_translation_pairs
        rows = self._data.most_like_captions(table, limit) if name == "translations" and limit else None
        return self._data.examples(table, stream, rows=rows)

    def _words(self, role: str, stream: Stream) -> set[int]:
        words: set[int] = set()
        for name in self._mix.epoch(self._data.manifest, stream):
            words |= self._data.text(self._data.manifest.tables[name], role).words(self._examples(name, stream).rows)
        return words
