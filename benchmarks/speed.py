"""The speed benchmark: every comparison, at the paper's sizes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.corpus import DICTIONARY_SIZES, Shape, write_corpus
from benchmarks.decoding import pivot_decode, translator_decode
from benchmarks.encoding import measure_encoding
from benchmarks.epoch import epoch_overhead
from benchmarks.timing import peak_flops
from benchmarks.updates import captioner_update, joint_update, translator_update
from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.support.hardware import keep_freed_memory
from fairseq_captrans.support.progress import say

COMPARISONS = [captioner_update, joint_update, translator_update, pivot_decode, translator_decode, epoch_overhead]
# Multi30K has one validation photo for 29 triplets, and WMT makes up nearly all of the translator's examples.
SHAPE = Shape(triplets=2048, captions=1152, translations=60_000, valid=110, regions=36, width=2048)


def measure_speed(folder: Path, only: Sequence[str], rounds: int) -> dict[str, Any]:
    keep_freed_memory()  # as in fairseq-train with the plugin; here the baselines gain from it too
    data = folder / "data"
    if not only or any(compare.__name__ in only for compare in COMPARISONS):
        summary = prepare(write_corpus(folder / "corpus", SHAPE), data)
        assert summary["vocabulary"] == DICTIONARY_SIZES, summary["vocabulary"]
    peak, details = peak_flops(), {}
    for compare in COMPARISONS:
        if not only or compare.__name__ in only:
            result = details[compare.__name__] = compare(data, rounds)
            say(f"{compare.__name__}: {result['ratio']:.2f}x")
            if "product_flops" in result:
                result["share_of_peak"] = result.pop("product_flops") / result["product_seconds"] / peak
    details |= measure_encoding(folder, only, rounds)
    ratios = {name: result.pop("ratio") for name, result in details.items()}
    return {"peak_gflops": peak / 1e9, "ratios": ratios, "details": details}
