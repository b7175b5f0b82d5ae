"""Running one `fairseq-train`, on one device or several, and following its log."""

from __future__ import annotations

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fairseq_captrans
from fairseq_captrans.errors import UserError
from fairseq_captrans.progress import Progress, say
from fairseq_captrans.recipes.methods import Stage

_STATISTICS = re.compile(r"\| (train_inner|train|valid) \| (\{.*\})$")


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Where a run trains. Several machines must share its folder, and each of them runs the same command."""

    devices: int = 1  # on each machine
    on_gpus: bool = False
    machines: int = 1
    machine_rank: int = 0
    coordinator: str | None = None  # host:port of the machine of rank 0

    @property
    def ranks(self) -> int:
        return self.devices * self.machines


def training_command(data: Path, folder: Path, flags: list[str], cluster: Cluster) -> list[str]:
    launcher = [sys.executable]
    if cluster.ranks > 1:
        host, _, port = (cluster.coordinator or f"127.0.0.1:{_free_port()}").rpartition(":")
        launcher += ["-m", "torch.distributed.run", "--nproc-per-node", str(cluster.devices)]
        launcher += ["--nnodes", str(cluster.machines), "--node-rank", str(cluster.machine_rank)]
        launcher += ["--master-addr", host, "--master-port", port]
    place = ["--distributed-world-size", str(cluster.ranks), "--ddp-backend", "legacy_ddp"]
    if not cluster.on_gpus:  # there a loader process would only take a core from training
        place += ["--distributed-backend", "gloo", "--num-workers", "0", "--data-buffer-size", "0"]
    plugin = Path(fairseq_captrans.__file__).parent
    return [
        *(*launcher, "-m", "fairseq_cli.train", str(data), "--user-dir", str(plugin), "--save-dir", str(folder)),
        *("--log-format", "json", "--log-interval", "10", *place, *flags),
    ]


def run_stage(stage: Stage, command: list[str], log_file: Path) -> dict[str, Any]:
    """Train to the end, and return the best validation CIDEr and the seconds that this start took."""
    start, best = time.monotonic(), None
    last_lines: deque[str] = deque(maxlen=200)
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "LOGLEVEL": "INFO"}
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True, errors="replace"
    )
    assert process.stdout is not None
    try:
        with (
            log_file.open("a", encoding="utf-8", buffering=1) as log,
            Progress(stage.name, stage.updates, "updates") as bar,
        ):
            for line in process.stdout:
                log.write(line)
                last_lines.append(line)
                if found := _STATISTICS.search(line):
                    best = _report(stage, found[1], json.loads(found[2]), bar) or best
        if process.wait() != 0:
            raise _failure(stage, process.returncode, list(last_lines), log_file)
    finally:
        process.terminate()  # after Ctrl-C or an error here; it does nothing to a process that has ended
        process.wait()
        process.stdout.close()
    return {"valid_cider": best and float(best), "seconds": round(time.monotonic() - start, 1)}


def _report(stage: Stage, tag: str, statistics: dict[str, str], progress: Progress) -> str | None:
    if tag == "train_inner":
        progress.reach(int(statistics["num_updates"]))
    if tag != "valid":
        return None
    cider = statistics["valid_cider"]
    say(f"{stage.name}: epoch {statistics['epoch']}, validation CIDEr {float(cider):.1f}")
    return statistics.get("valid_best_cider", cider)


def _failure(stage: Stage, status: int, lines: list[str], log_file: Path) -> UserError:
    causes = [number for number, line in enumerate(lines) if re.match(r"(\S+: )?error: |(\[\w+\]: )?\w+Error\b", line)]
    if causes:
        own = lines[causes[0]].startswith("error: ")  # one of ours, with its remedy on the next line
        cause = "".join(lines[causes[0] : causes[0] + 1 + own]).strip().removeprefix("error: ")
    else:
        cause = "the system killed it, perhaps for want of memory" if status == -9 else f"exit status {status}"
    remedy = "That file is the whole log. The same command goes on from the last checkpoint."
    return UserError(f"the stage {stage.name!r} stopped: {cause}", remedy, log_file)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
