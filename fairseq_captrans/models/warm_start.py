"""Starting a model from an earlier run whose dictionaries were not the same."""

from __future__ import annotations

import torch
from fairseq.data import Dictionary

from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.models.checkpoints import Checkpoint

# The weights that have a row for each word, and whose words those are. None stands for the captioner's language.
_WRITES = {"captioner": None, "translator": "target", "dual": "target", "autoencoder": "target"}
_ROWS_BY_WORD = {
    **{
        f"{network}.decoder.{name}": role
        for network, role in _WRITES.items()
        for name in ("embedding.weight", "output.weight", "output.bias")
    },
    "translator.encoder.embedding.weight": "pivot",
    "dual.encoder.pivot.embedding.weight": "pivot",
    "autoencoder.encoder.embedding.weight": "target",
}


@torch.no_grad()
def copy_weights(
    model: CaptransModel, old: Checkpoint, words: dict[str, Dictionary], old_words: dict[str, Dictionary]
) -> None:
    """Copy all that both models have. Words keep their rows wherever they now stand; new ones stay as they are."""
    captions_in = str(model.cfg.get("caption_language", "pivot"))
    captioned_in = old.cfg["model"].get("caption_language", "pivot")
    for name, weight in model.named_parameters():
        if name not in old.weights:
            continue
        if name not in _ROWS_BY_WORD:
            weight.copy_(old.weights[name])
            continue
        new_ids, old_ids = (
            words[_ROWS_BY_WORD[name] or captions_in].indices,
            old_words[_ROWS_BY_WORD[name] or captioned_in].indices,
        )
        shared = new_ids.keys() & old_ids.keys()
        weight[[new_ids[word] for word in shared]] = old.weights[name][[old_ids[word] for word in shared]]
