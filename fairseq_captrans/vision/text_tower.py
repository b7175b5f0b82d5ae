"""The text half of SigLIP, which tells how well a sentence fits a photo."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diskcache import Cache
from torch import Tensor

from fairseq_captrans.support.files import cache_folder
from fairseq_captrans.support.hardware import best_device
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import Progress
from fairseq_captrans.support.quiet import quiet_transformers
from fairseq_captrans.vision.carried import PUBLISHED
from fairseq_captrans.vision.conversion.samples import SENTENCES
from fairseq_captrans.vision.conversion.towers import write_siglip_text
from fairseq_captrans.vision.encoder_names import source_of
from fairseq_captrans.vision.int8 import converted
from fairseq_captrans.vision.precision import precision_for
from fairseq_captrans.vision.pretrained import Weights, load_transformer, published_file, require
from fairseq_captrans.vision.runtime import SideBySide

BATCH_SIZE = 16
TOKENS = 64  # it was trained on lower case, padded to this length, and is useless on anything else


class TextTower:
    """A sentence fits a photo as well as its vector points the way of the photo's pooled vector."""

    def __init__(self, encoder: str, precision: str = "auto") -> None:
        self.source, self._encoder, self._precision = source_of(encoder), encoder, precision

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """Unit vectors, (sentences, D). Each is kept in the cache, so a job goes on after a stop."""
        kind = [*self.source] if self._precision == "auto" else [*self.source, self._precision]
        keys = {sentence: json.dumps([*kind, sentence]) for sentence in map(str.lower, sentences)}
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
        return torch.nn.functional.normalize(self._network(self._ids(sentences)).float()).half().cpu().numpy()

    def _ids(self, sentences: Sequence[str]) -> Tensor:
        options = {"padding": "max_length", "max_length": TOKENS, "truncation": True, "return_tensors": "pt"}
        return self._tokenizer(list(sentences), **options)["input_ids"]

    @cached_property
    def _network(self) -> Callable[[Tensor], Tensor]:
        if (precision := precision_for(self._encoder, self._precision)) == "int8":
            return self._int8_network()
        device, dtype = best_device(), torch.bfloat16 if precision == "bf16" else torch.float32
        with torch.inference_mode(False):
            model = load_transformer("SiglipTextModel", self.source).to(device, dtype)
        return lambda ids: model(input_ids=ids.to(device)).pooler_output

    def _int8_network(self) -> Callable[[Tensor], Tensor]:
        """The table of tokens stays in the published file: SigLIP 2's is larger than all its layers."""
        tables = Weights.of(self.source).under("text_model.embeddings")
        tokens, positions = tables["token_embedding.weight"], tables["position_embedding.weight"]

        def write(weights: Weights, path: Path) -> None:
            write_siglip_text(weights, tokens[self._ids(SENTENCES)] + positions, path)

        network = SideBySide(converted(self._encoder, "text", write))
        return lambda ids: torch.from_numpy(np.stack(network.run(list((tokens[ids] + positions)[:, None].numpy()))))

    @cached_property
    def _tokenizer(self) -> Any:
        """From a folder: given a name, transformers asks the hub at each start, and crashes offline without a file."""
        require("sentencepiece")
        files = [published_file(self.source, name) for name in PUBLISHED[self._encoder].files]
        with quiet_transformers():
            return require("transformers", "AutoTokenizer").from_pretrained(files[0].parent)
