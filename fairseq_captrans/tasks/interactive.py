"""The lines that `fairseq-interactive` reads: a photo's path, or a sentence for a translator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fairseq_captrans.data.examples import Batch, SizedDataset, pad
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import Stream
from fairseq_captrans.modules.symbols import EOS, UNK
from fairseq_captrans.stored.manifest import codes_file
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.text.subwords import segmenter
from fairseq_captrans.text.words import join_words, split_words
from fairseq_captrans.vision.encoders import Encoder, encode_photos, load_encoder
from fairseq_captrans.vision.photos import Photo


class LineReader:
    def __init__(self, data: DataFolder, precision: str = "auto") -> None:
        self._data, self._precision = data, precision

    def read(self, lines: Sequence[str], stream: Stream) -> list[Tensor]:
        return self._photos(lines) if stream.reads_photos else self.sentences(lines, stream.reads)

    def _photos(self, lines: Sequence[str]) -> list[Tensor]:
        if not all(map(str.strip, lines)):  # its number is needed, so it cannot be skipped
            raise UserError("an empty line names no photo", "Give one photo's path on every line.")
        features = []
        for _, outcome in encode_photos(self._encoder, (Photo(Path(line)) for line in lines)):
            if isinstance(outcome, UserError):
                raise outcome
            features.append(torch.from_numpy(outcome))
        return features

    def sentences(self, lines: Sequence[str], role: str) -> list[Tensor]:
        manifest, ids = self._data.manifest, self._data.own_tokens(role)
        language = manifest.language(role)
        sentences = [split_words(line, language, manifest.text, manifest.letters_of(role)) for line in lines]
        if adopted := manifest.adopted.get(language):
            sentences = [adopted.split(join_words(words), language) for words in sentences]
        if codes_file(language) in manifest.files:
            codes = (self._data.path / codes_file(language)).read_text(encoding="utf-8")
            sentences = list(map(segmenter(codes, ids), sentences))
        return [torch.tensor([*(ids.get(token, UNK) for token in tokens), EOS]) for tokens in sentences]

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._data.manifest.encoder, "fp32" if self._precision == "fp32" else "auto")


class Sources(SizedDataset):
    """Batches keep the order of the lines, by which the `PIVOT-` lines are numbered."""

    def __init__(self, sources: list[Tensor]) -> None:
        self._sources = sources
        self.sizes = np.array([[len(source)] for source in sources])

    def __getitem__(self, index: int) -> int:
        return index

    def collater(self, rows: list[int]) -> Batch:
        source, lengths = pad([self._sources[row] for row in rows])
        return {"id": torch.tensor(rows), "net_input": {"src_tokens": source, "src_lengths": lengths}}
