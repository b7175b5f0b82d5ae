"""What a whole epoch of `fairseq-train` costs beyond its updates."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.processes import fairseq_train, watch
from benchmarks.systems import BATCH_SIZE, PRODUCT, System
from benchmarks.timing import each, race
from benchmarks.updates import Result

FLAGS = f"{PRODUCT} --arch attention_captioner"  # the cheapest updates, and so the largest share of overhead


def epoch_overhead(data: Path, rounds: int) -> Result:
    """From the start of one epoch to that of the next: loading, validation and its search, saving, the new draw."""
    with tempfile.TemporaryDirectory() as folder:
        flags = f"{FLAGS} --lr 4e-4 --batch-size {BATCH_SIZE} --batch-size-valid 128 --no-epoch-checkpoints"
        log = watch(fairseq_train(data, Path(folder), flags), until="begin training epoch 2")
    whole = log.when("begin training epoch 2") - log.when("begin training epoch 1")
    system = System(data, FLAGS)
    alone = race({"updates": each(system.update, system.batches())}, rounds=1)["updates"]
    return {
        "epoch_seconds": whole,
        "validation_seconds": log.when("Preparing to save") - log.when("begin validation"),
        "checkpoint_seconds": log.when("Saved checkpoint") - log.when("Preparing to save"),
        "updates_seconds": alone,
        "ratio": whole / alone,
    }
