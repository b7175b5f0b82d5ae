"""Turning a model of several targets into one that writes a single target, as any search expects.

In training, each target's sentences begin and end with its own token where others have end-of-sentence (Liu et al.
2020). So end-of-sentence takes that token's weights, and the tokens of the other targets are ruled out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

import torch

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.decoding.bans import Vocabulary
from fairseq_captrans.models.base import CaptransModel
from fairseq_captrans.modules.protocol import written_words
from fairseq_captrans.modules.symbols import EOS, UNK
from fairseq_captrans.stored.manifest import end_token

RULED_OUT = -1e4  # as a bias; infinity would not survive half precision and ONNX's rounding


def has_several_targets(model: CaptransModel, text: DataFolder) -> bool:
    return text.end_of("target") != EOS and model.stream(model.cfg).writes == "target"


@torch.no_grad()
def choose_target(model: CaptransModel, text: DataFolder) -> None:
    """From now on it writes the target of `text`. This comes before its first search, and only once."""
    if not has_several_targets(model, text):
        return
    dictionary, end = text.dictionaries["target"], text.end_of("target")
    foreign = [token for token, count in enumerate(dictionary.count) if token > UNK and not count]
    for system in model.systems:
        for weight in written_words(system.writer.decoder):
            weight[EOS] = weight[end]
        system.writer.decoder.output.bias[[end, *foreign]] = RULED_OUT
    for member in _with_words(model):
        endings = _endings_of(text.manifest.target, member.cfg.non_final_target_words.split(), text.manifest.targets)
        member.vocabularies["target"] = Vocabulary(dictionary.symbols, endings, text.manifest.letters_of("target"))


@contextmanager
def writing(model: CaptransModel, text: DataFolder) -> Iterator[None]:
    """`choose_target` for a while, after which the weights are as they were."""
    decoders = [system.writer.decoder for system in model.systems] if has_several_targets(model, text) else []
    changed = [
        rows for own in decoders for rows in (own.embedding.weight[EOS], own.output.weight[EOS], own.output.bias)
    ]
    before = [rows.detach().clone() for rows in changed]
    choose_target(model, text)
    try:
        yield
    finally:
        for rows, kept in zip(changed, before, strict=True):
            rows.detach().copy_(kept)


def _with_words(model: CaptransModel) -> Iterator[CaptransModel]:
    """Itself, or the members of an ensemble."""
    return (own for own in model.modules() if isinstance(own, CaptransModel) and "target" in own.vocabularies)


def _endings_of(target: str, words: list[str], targets: list[str]) -> list[str]:
    """In `words`, each target's token stands before its own."""
    own = words[words.index(end_token(target)) + 1 :] if end_token(target) in words else []
    return list(takewhile(lambda word: word not in map(end_token, targets), own))
