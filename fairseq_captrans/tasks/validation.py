"""CIDEr over a whole validation set, which fairseq hands out in batches and across ranks."""

from __future__ import annotations

from statistics import fmean
from typing import NamedTuple

import torch.distributed

from fairseq_captrans.data.examples import Batch, Examples, tensors
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import Stream
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.metrics.scores import cider
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.targets import writing
from fairseq_captrans.modules.network import last_tokens


class ScoredSet(NamedTuple):
    """One target's part of a set."""

    data: DataFolder
    examples: Examples
    references: dict[int, list[str]]  # by row


def scored_set(data: DataFolder, split: str, stream: Stream) -> ScoredSet:
    table = data.held_out_table(split, stream)
    references = dict(enumerate(data.references(table, stream.writes)))
    return ScoredSet(data, data.examples(table, stream, split=split), references)


class ValidationCaptions:
    def __init__(self) -> None:
        self._parts: list[ScoredSet] = []
        self._captions: dict[tuple[int, int], str] = {}  # by part and row

    def add(self, batch: Batch, model: CaptransModel, search: Search, parts: list[ScoredSet]) -> None:
        """`parts` make up the set that the batch is from."""
        self._parts, role = parts, model.stream(model.cfg).writes
        source, lengths, target = tensors(batch)
        for number, part in enumerate(parts):
            own = last_tokens(target) == part.data.end_of(role)
            if own.any():
                with writing(model, part.data):
                    decoded = model.decode(source[own], lengths[own], search)
                for row, found in zip(batch["id"][own].tolist(), decoded, strict=True):
                    self._captions[number, row] = part.data.ids_to_text(found.hypotheses[0].tokens, role)

    def finish(self, role: str) -> dict[str, float]:
        """The mean over the targets, as `cider`. Several also have a score each, such as `cider_de`."""
        captions, scores = self._of_all_ranks(), {}
        for number, (data, _, references) in enumerate(self._parts):
            rows, language = sorted(row for part, row in captions if part == number), data.manifest.language(role)
            texts, letters = [captions[number, row] for row in rows], data.manifest.letters_of(role)
            scores[f"cider_{language}"] = cider(texts, [references[row] for row in rows], language, letters)
        scores = {"cider": fmean(scores.values())} | (scores if len(scores) > 1 else {})
        return {name: round(score, 3) for name, score in scores.items()}

    def _of_all_ranks(self) -> dict[tuple[int, int], str]:
        """A rank that ran out of batches repeated one, which the keys take out again."""
        captions, self._captions = self._captions, {}
        if not torch.distributed.is_initialized():
            return captions
        shards: list[dict[tuple[int, int], str]] = [{} for _ in range(torch.distributed.get_world_size())]
        torch.distributed.all_gather_object(shards, captions)
        return {key: caption for shard in shards for key, caption in shard.items()}
