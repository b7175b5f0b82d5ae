"""The training tables of a `DATA` folder, as one run mixes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from fairseq.data.multilingual.sampling_method import temperature_sampling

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
    def __init__(self, data: DataFolder, mix: Mix, teach: Callable[[DataFolder], Taught]) -> None:
        """`teach` is called only if the mix has a share of taught captions, and then once for each target."""
        self._data, self._mix, self._taught = data, mix, cache(teach)

    def has(self, stream: Stream) -> bool:
        return bool(self._tables(stream))

    def targets_of(self, stream: Stream) -> list[DataFolder]:
        """Those that have examples of it."""
        return [self._data.targets[target] for target in self._tables(stream)]

    def epochs(
        self, main: Stream, auxiliary: Mapping[str, Stream], *, seed: int, pool: int, first: int, size: int = 0
    ) -> Epochs:
        """An epoch is one pass over `main`, or `size` examples of it. The auxiliary streams are drawn to match."""
        self._check(main)
        size = size or self._mix.size(self._data.manifest, main)

        def draw(stream: Stream, number: int) -> Draw:
            corpora, weights = {}, {}
            for target, emphasis in self._emphases(stream).items():
                counts = self._tables(stream)[target]
                for name, weight in (self._mix.auxiliary_weights(counts) if number else counts).items():
                    corpora[f"{name} {target}"] = self._examples(target, name, stream)
                    weights[f"{name} {target}"] = emphasis * weight
            own_seed = seed * MOST_STREAMS + number  # no two streams of any two seeds share one
            return Draw(corpora, weights, size=size, seed=own_seed, pool=pool)

        numbered = enumerate(auxiliary.items(), 1)
        draws = {name: draw(stream, number) for number, (name, stream) in numbered if self.has(stream)}
        return Epochs(draw(main, 0), draws, first)

    def shared_words(self, role: str, one: Stream, other: Stream) -> list[int]:
        """The ids of the words that both streams train on. A dictionary's other rows exist, but mean nothing."""
        return sorted(word for word in self._words(role, one) & self._words(role, other) if word > UNK)

    def captions_by_photo(self, stream: Stream) -> dict[int, list[list[int]]]:
        """The ids of every caption that `stream` trains on, under its photo's place."""
        self._check(stream)
        captions = defaultdict(list)
        for target, name in self._names(stream):
            examples = self._examples(target, name, stream)
            for row, place in zip(examples.rows.tolist(), _subjects(examples).tolist(), strict=True):
                captions[place].append(examples.target[row].tolist())
        return dict(captions)

    def sentence_pairs(self, most: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each target, the ids of `most` pivot sentences and their translations."""
        pairs = []
        for target in self._data.manifest.targets:
            found = (own[index] for own in self._parallel_text(target, most) for index in range(len(own)))
            pairs += [(example.source.numpy(), example.target.numpy()) for example in islice(found, most)]
        return pairs

    def sample(self, stream: Stream) -> tuple[DataFolder, Examples, dict[int, list[str]]]:
        """The same few training photos every time, and by row all their captions in the stream's first table."""
        self._check(stream)
        target, name = self._names(stream)[0]
        data, examples = self._data.targets[target], self._examples(target, name, stream)
        subjects, references = _subjects(examples), {}
        for subject in np.random.default_rng(0).permutation(np.unique(subjects))[:SAMPLE_SIZE]:
            own = examples.rows[subjects == subject].tolist()
            references[own[0]] = [data.ids_to_text(examples.target[row].tolist(), stream.writes) for row in own]
        return data, examples.only(np.array(sorted(references)), SAMPLE_SPLIT), references

    def _tables(self, stream: Stream) -> dict[str, dict[str, int]]:
        return self._mix.by_target(self._data.manifest, stream)

    def _names(self, stream: Stream) -> list[tuple[str, str]]:
        return [(target, name) for target, counts in self._tables(stream).items() for name in counts]

    def _emphases(self, stream: Stream) -> dict[str, float]:
        """How much more often than those of the first target each target's examples are drawn."""
        sizes = {target: sum(counts.values()) for target, counts in self._tables(stream).items()}
        shares = temperature_sampling(sizes.values(), self._mix.temperature if stream.writes == "target" else 1)
        rates = [share / size for share, size in zip(shares, sizes.values(), strict=True)]
        return {target: rate / rates[0] for target, rate in zip(sizes, rates, strict=True)}

    def _check(self, stream: Stream) -> None:
        if not self.has(stream):
            chosen = "" if self._mix.train_on == "all" else f" Only the {self._mix.train_on} count under --train-on."
            remedy = f"It needs {stream.needs}.{chosen}"
            raise UserError("there is nothing here for this model to learn", remedy, self._data.path)

    def _examples(self, target: str, name: str, stream: Stream) -> Examples:
        data = self._data.targets[target]
        if name == TAUGHT:
            return self._taught_from(data.photos(data.manifest.tables[CAPTIONS_OF["pivot"]]), data)
        table, limit = data.manifest.tables[name], self._mix.max_translation_pairs
        rows = data.most_like_captions(table, limit) if name == "translations" and limit else None
        return data.examples(table, stream, rows=rows)

    def _parallel_text(self, target: str, most: int) -> list[Examples]:
        """Beginning with that most like the captions."""
        data, names = self._data.targets[target], self._tables(PIVOT_TO_TARGET).get(target, {})
        tables = data.manifest.tables
        pairs = [data.examples(tables["triplets"], PIVOT_TO_TARGET)] if "triplets" in names else []
        if TAUGHT in self._tables(PHOTO_TO_TARGET).get(target, {}):
            pairs.append(self._taught_from(data.text(tables[CAPTIONS_OF["pivot"]], "pivot"), data))
        elif "translations" in names:
            rows = data.most_like_captions(tables["translations"], most)
            pairs.append(data.examples(tables["translations"], PIVOT_TO_TARGET, rows=rows))
        return pairs

    def _words(self, role: str, stream: Stream) -> set[int]:
        words: set[int] = set()
        for target, name in self._names(stream):
            data = self._data.targets[target]
            words |= data.text(data.manifest.tables[name], role).words(self._examples(target, name, stream).rows)
        return words

    def _taught_from(self, source: PhotoColumn | TextColumn, data: DataFolder) -> Examples:
        """The translations that the teacher is surest of."""
        taught, count = self._taught(data), self._tables(PHOTO_TO_TARGET)[data.manifest.target][TAUGHT]
        rows = np.sort(np.argsort(-taught.scores, kind="stable")[:count])
        return Examples(source, taught.text, rows, end=data.end_of("target"))


def _subjects(examples: Examples) -> np.ndarray:
    """What each example is about: the place of its photo, or else its own row."""
    return examples.source.places[examples.rows] if isinstance(examples.source, PhotoColumn) else examples.rows
