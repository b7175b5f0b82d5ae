"""What a whole epoch of `fairseq-train` costs beyond its updates."""

from __future__ import annotations

import tempfile
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.processes import fairseq_train, watch
from benchmarks.systems import BATCH_SIZE, PRODUCT, System
from benchmarks.timing import each, race
from benchmarks.updates import Result

FLAGS = f"{PRODUCT} --arch attention_captioner"  # the cheapest updates, and so the largest share of overhead
MILESTONES = [
    "begin training epoch 1",
    "begin validation",
    "Preparing to save",
    "Saved checkpoint",
    "begin training epoch 2",
]
PARTS = ["loading_and_training", "validation", "checkpoint", "turn"]  # between those lines of the log


def epoch_overhead(data: Path, rounds: int) -> Result:
    """From the start of one epoch to that of the next: loading, validation and its search, saving, the new draw.

    Half of the updates alone run before it and half after, so that a drift in the machine's speed cancels. Making their
    batches leaves the features in the system's file cache, where every epoch but a run's first finds them.
    """
    system = System(data, FLAGS)
    start = time.perf_counter()
    updates = each(system.update, system.batches())
    first_reading = time.perf_counter() - start
    before = race({"updates": updates[::2]}, rounds=1)["updates"]
    with tempfile.TemporaryDirectory() as folder:
        flags = f"{FLAGS} --lr 4e-4 --batch-size {BATCH_SIZE} --batch-size-valid 128 --no-epoch-checkpoints"
        log = watch(fairseq_train(data, Path(folder), flags), until="begin training epoch 2", weigh=False)
    alone = before + race({"updates": updates[1::2]}, rounds=1)["updates"]
    moments = [log.when(line) for line in MILESTONES]
    parts = {f"{part}_seconds": end - begin for part, (begin, end) in zip(PARTS, pairwise(moments), strict=True)}
    whole = moments[-1] - moments[0]
    return {
        "epoch_seconds": whole,
        **parts,
        "updates_seconds": alone,
        "start_seconds": moments[0],
        "first_reading_seconds": first_reading,
        "ratio": whole / alone,
    }
