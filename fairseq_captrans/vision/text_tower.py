"""The text half of SigLIP, which tells how well a sentence fits a photo."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from diskcache import Cache

from fairseq_captrans.support.files import cache_folder
from fairseq_captrans.support.hardware import best_device, has_fast_bf16
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import Progress
from fairseq_captrans.support.quiet import quiet_transformers
from fairseq_captrans.vision.encoder_names import source_of
from fairseq_captrans.vision.pretrained import downloading, load_transformer, require

BATCH_SIZE = 16
TOKENS = 64  # it was trained on lower case, padded to this length, and is useless on anything else


class TextTower:
    """A sentence fits a photo as well as its vector points the way of the photo's pooled vector."""

    def __init__(self, encoder: str) -> None:
        self.source, self._device = source_of(encoder), best_device()

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """Unit vectors, (sentences, D). Each is kept in the cache, so a job goes on after a stop."""
        keys = {sentence: json.dumps([*self.source, sentence]) for sentence in map(str.lower, sentences)}
        with Cache(cache_folder() / "sentences", eviction_policy="none") as cache:
            found = {sentence: kept for sentence, key in keys.items() if (kept := cache.get(key))}
            with Progress("reading sentences with the text tower", len(keys), "sentences") as progress:
                progress.reach(len(found))
                for batch in chunks([sentence for sentence in keys if sentence not in found], BATCH_SIZE):
                    vectors = self._embed(batch)
                    with cache.transact():
                        for sentence, vector in zip(batch, vectors, strict=True):
                            found[sentence] = cache[keys[sentence]] = vector.tobytes()
                    progress.advance(len(batch))
        return np.array([np.frombuffer(found[sentence.lower()], np.float16) for sentence in sentences], np.float32)

    def read(self, sentences: Sequence[str]) -> np.ndarray:
        """What `embed` gives, but nothing is kept or shown."""
        batches = chunks(map(str.lower, sentences), BATCH_SIZE)
        return np.concatenate([self._embed(batch) for batch in batches], dtype=np.float32)

    @torch.inference_mode()
    def _embed(self, sentences: list[str]) -> np.ndarray:
        ids = self._tokenizer(sentences, padding="max_length", max_length=TOKENS, truncation=True, return_tensors="pt")
        vectors = self._model(input_ids=ids["input_ids"].to(self._device)).pooler_output
        return torch.nn.functional.normalize(vectors.float()).half().cpu().numpy()

    @cached_property
    def _model(self) -> torch.nn.Module:
        with torch.inference_mode(False):
            model = load_transformer("SiglipTextModel", self.source)
            return model.to(self._device, torch.bfloat16 if has_fast_bf16(self._device) else torch.float32)

    @cached_property
    def _tokenizer(self) -> Any:
        repository, revision = self.source
        require("sentencepiece")
        with downloading(str(repository)), quiet_transformers():
            return require("transformers", "AutoTokenizer").from_pretrained(repository, revision=revision)
