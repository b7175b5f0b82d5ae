"""The time of one update, against the plain code and against fairseq's `lstm`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks import plain
from benchmarks.corpus import DICTIONARY_SIZES, caption_lengths
from benchmarks.systems import BATCH_SIZE, PRODUCT, System
from benchmarks.timing import Work, count_flops, each, race, seconds
from fairseq_captrans.data.examples import Batch, tensors
from fairseq_captrans.modules.gumbel import Noise, gumbel_noise
from fairseq_captrans.modules.symbols import EOS

PLAIN = "--task triplet_pair_caption --criterion joint_gumbel --optimizer adam --length-pool 1"
STOCK = "--task translation -s en -t de"
FAIRSEQ_LSTM = (
    "--arch lstm --criterion cross_entropy --optimizer adam --encoder-bidirectional --dropout 0.5 "
    "--encoder-embed-dim 512 --encoder-hidden-size 512 --decoder-embed-dim 512 --decoder-hidden-size 512 "
    "--decoder-out-embed-dim 512"
)

Result = dict[str, float]


def captioner_update(data: Path, rounds: int) -> Result:
    ours, theirs = (System(data, f"{flags} --arch attention_captioner") for flags in (PRODUCT, PLAIN))

    def plain_loss(batch: Batch) -> Tensor:
        return plain.caption_loss(theirs.model.captioner, *tensors(batch))

    return _against_plain(ours, theirs, plain_loss, batches=6, rounds=rounds)


def joint_update(data: Path, rounds: int) -> Result:
    ours, theirs = (System(data, f"{flags} --arch pivot_captioner") for flags in (PRODUCT, PLAIN))
    noise = _noise_with_natural_endings(ours.device)
    ours.criterion.noise = lambda model: noise
    captioner, translator = theirs.model.captioner, theirs.model.translator

    def plain_loss(batch: Batch) -> Tensor:
        joint = plain.joint_loss(captioner, translator, *tensors(batch), temperature=0.5, max_length=50, noise=noise)
        caption = plain.caption_loss(captioner, *tensors(batch["caption"]))
        return joint + 0.8 * (caption + plain.translation_loss(translator, *tensors(batch["translation"])))

    return _against_plain(ours, theirs, plain_loss, batches=3, rounds=rounds)


def translator_update(data: Path, rounds: int) -> Result:
    """Both run under the stock task, on the very same batches."""
    ours = System(data, f"{STOCK} --arch attention_translator --criterion joint_gumbel --optimizer fused_adam")
    theirs = System(data, f"{STOCK} {FAIRSEQ_LSTM}")
    batches = theirs.batches(5)
    result = _compare({"product": each(ours.update, batches), "baseline": each(theirs.update, batches)}, rounds)
    tokens = sum(batch["ntokens"] for batch in batches) / len(batches)
    return result | {
        f"{name}_tokens_per_second": tokens / result[f"{name}_seconds"] for name in ("product", "baseline")
    }


def _against_plain(ours: System, theirs: System, plain_loss: Any, *, batches: int, rounds: int) -> Result:
    by_length = ours.batches(batches)
    rivals = {
        "product": each(ours.update, by_length),
        "baseline": each(theirs.update, theirs.batches(batches), loss_of=plain_loss),
    }
    result = _compare(rivals, rounds)
    on_sorted = sum(map(seconds, each(theirs.update, by_length, loss_of=plain_loss)))  # once: no ratio rests on it
    return result | {"baseline_on_sorted_batches_seconds": on_sorted / batches}


def _compare(rivals: dict[str, list[Work]], rounds: int) -> Result:
    updates = len(rivals["product"])
    result = {f"{name}_seconds": total / updates for name, total in race(dict(rivals), rounds).items()}
    result["ratio"] = result["baseline_seconds"] / result["product_seconds"]
    result["product_flops"] = count_flops(rivals["product"]) / updates
    return result


def _noise_with_natural_endings(device: torch.device) -> Noise:
    """An untrained captioner would never stop. This noise ends its samples at the lengths of real captions."""
    lengths = torch.from_numpy(caption_lengths(np.random.default_rng(0), BATCH_SIZE)).to(device)
    usual = gumbel_noise(DICTIONARY_SIZES["en"])

    def noise(step: int, rows: Tensor) -> Tensor:
        values = usual(step, rows)
        values[:, EOS] = torch.where(lengths[rows] == step, 30.0, -30.0)
        return values

    return noise
