"""Drawing several sentences for each row of a batch."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fairseq_captrans.decoding.candidates import draw
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.predictors import Predictor, Reading
from fairseq_captrans.modules.encoders import padding_mask
from fairseq_captrans.modules.symbols import BOS, EOS, PAD, UNK


@torch.no_grad()
def sample_sentences(readings: Sequence[Reading], chance: Tensor, among: int) -> tuple[Tensor, Tensor]:
    """K sentences a row, in the form of gold ones: tokens (B * K, T) and lengths (B * K,).

    `chance` (B, K, most words) is uniform in [0, 1), and decides every word. Each is drawn among the `among` likeliest,
    since label smoothing leaves a tenth of the probability on words that make no sense.
    """
    predictor = Predictor(readings)
    _, count, max_length = chance.shape
    rows = torch.arange(predictor.rows, device=predictor.device)
    predictor.select(rows.repeat_interleave(count))
    tokens = torch.full((len(rows), count, max_length + 1), EOS, device=rows.device)
    words = tokens[:, :, 0].clone()
    ended = torch.zeros_like(words, dtype=torch.bool)
    for step in range(max_length):
        log_probabilities = predictor.predict(words.flatten())
        log_probabilities[:, [BOS, PAD, UNK, *[EOS] * (step == 0)]] = -torch.inf
        words = draw(log_probabilities, chance[rows, :, step].reshape(-1, 1), among).view_as(words)
        tokens[rows, :, step] = words
        ended |= words == EOS
        going = (~ended.all(dim=1)).nonzero().squeeze(1)
        if len(going) == 0:
            break
        if len(going) < len(rows):
            predictor.select(torch.arange(words.numel(), device=rows.device).view_as(words)[going].flatten(), going)
            rows, words, ended = rows[going], words[going], ended[going]

    tokens = tokens.flatten(0, 1)
    lengths = (tokens == EOS).int().argmax(dim=1) + 1
    tokens = tokens[:, : int(lengths.max())]
    return tokens.masked_fill(padding_mask(lengths, tokens.size(1)), PAD), lengths


def chance_for(source: Tensor, lengths: Tensor, search: Search) -> Tensor:
    """What `beam_search` samples by. A row's draws depend on the seed and on its source, and not on its batch."""
    rows = (row[:length].tobytes() for row, length in zip(source.float().cpu().numpy(), lengths.tolist(), strict=True))
    generators = (np.random.default_rng([search.seed, zlib.crc32(row)]) for row in rows)
    draws = [generator.random((search.longest + 1, search.beam_size), dtype=np.float32).T for generator in generators]
    return torch.from_numpy(np.stack(draws)).to(source.device)
