"""Timing and weighing whole commands."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from fairseq_captrans.training.launch import Cluster, training_command


@dataclass
class Watched:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_bytes: int = 0  # resident, summed over the command and its children
    lines: list[tuple[float, str]] = field(default_factory=list)  # each with the seconds since the start

    def when(self, text: str) -> float:
        return next(moment for moment, line in self.lines if text in line)


def watch(command: list[str], *, until: str | None = None, weigh: bool = True) -> Watched:
    """Run `command` to its end, or until it prints `until`. To `weigh` it takes a little from its cores."""
    watched, start, done = Watched(), time.perf_counter(), threading.Event()
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as process:
        if not weigh:
            done.set()
        weigher = threading.Thread(target=_weigh, args=(process, watched, done))
        weigher.start()
        stopped = False
        for line in process.stdout:
            watched.lines.append((time.perf_counter() - start, line))
            if stopped := until is not None and until in line:
                for member in [*process.children(recursive=True), process]:
                    member.kill()
                break
        status = process.wait()
        watched.seconds = time.perf_counter() - start
        done.set()
        weigher.join()
    if not stopped and (status or until):
        raise RuntimeError(
            f"{command} ended with status {status}:\n" + "".join(line for _, line in watched.lines[-20:])
        )
    return watched


def fairseq_train(data: Path, folder: Path, flags: str) -> list[str]:
    """The command that `captrans train` would run on one device."""
    import torch

    return training_command(data, folder, flags.split(), Cluster(on_gpus=torch.cuda.is_available()))


def _weigh(process: psutil.Process, watched: Watched, done: threading.Event) -> None:
    cpu_by_process: dict[int, float] = {}
    while not done.wait(0.2):
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            watched.peak_bytes = max(watched.peak_bytes, sum(member.memory_info().rss for member in family))
            cpu_by_process |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
    watched.cpu_seconds = sum(cpu_by_process.values())
