"""Two trainings side by side, each with a thread a core, against one alone. Run: python -m benchmarks.sharing"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from fairseq_captrans.support.threads import BRIEF_SPINNING

BATCH, WIDTH, WORDS, VOCABULARY = 32, 512, 12, 3000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sharing", description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of one measurement (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="a rate is the median of this many (default: 3)")
    parser.add_argument("--spins", nargs="+", default=[], metavar="N", help="also try these values of GOMP_SPINCOUNT")
    parser.add_argument("--work", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        _work()
        return
    settings = {"captrans": BRIEF_SPINNING, "openmp_default": {}}
    settings |= {f"{count}_spins": {"GOMP_SPINCOUNT": count} for count in arguments.spins}
    with ExitStack() as stack:
        pairs = {name: [stack.enter_context(_start(setting)) for _ in range(2)] for name, setting in settings.items()}
        for pair in pairs.values():
            _slowest_rate(pair, 0)  # waits until both are ready
        rates: dict[tuple[str, int], list[float]] = {(name, count): [] for name in pairs for count in (1, 2)}
        for _ in range(arguments.rounds):
            for (name, count), found in rates.items():
                found.append(_slowest_rate(pairs[name][:count], arguments.seconds))
    results = {}
    for name in settings:
        alone, beside = (statistics.median(rates[name, count]) for count in (1, 2))
        figures = {"alone": alone, "side_by_side": beside, "share": beside / alone}
        results[name] = {key: round(value, 2) for key, value in figures.items()}
    print(json.dumps({"updates_a_second": results}, indent=2))


def _start(setting: dict[str, str]) -> subprocess.Popen[str]:
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OMP_", "GOMP_", "KMP_"))}
    command = [sys.executable, "-m", "benchmarks.sharing", "--work"]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment | setting
    )


def _slowest_rate(workers: list[subprocess.Popen[str]], seconds: float) -> float:
    for worker in workers:
        print(seconds, file=worker.stdin, flush=True)
    return min(float(worker.stdout.readline()) for worker in workers if worker.stdout)


def _work() -> None:
    """A recurrent decoder's updates: many short operations, which is the worst case for spinning and for sleeping."""
    import torch

    cell, output = torch.nn.GRUCell(WIDTH, WIDTH), torch.nn.Linear(WIDTH, VOCABULARY)
    words, targets = torch.randn(WORDS, BATCH, WIDTH), torch.randint(VOCABULARY, (WORDS * BATCH,))
    for seconds in map(float, sys.stdin):
        start, updates = time.perf_counter(), 0
        while not updates or time.perf_counter() - start < seconds:
            states = [torch.zeros(BATCH, WIDTH)]
            for word in words:
                states.append(cell(word, states[-1]))
            torch.nn.functional.cross_entropy(output(torch.cat(states[1:])), targets).backward()
            updates += 1
        print(updates / (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main()
