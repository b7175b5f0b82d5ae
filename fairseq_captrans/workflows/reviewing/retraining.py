"""Train again: `captrans learn` in a process of its own, its progress, and how the new model compares."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_captrans.support.errors import EXIT_SOME_FAILED, UserError, first_line
from fairseq_captrans.support.lifeline import LIFELINE
from fairseq_captrans.support.progress import say
from fairseq_captrans.workflows.learning.again import Again
from fairseq_captrans.workflows.reviewing.models import Models

if TYPE_CHECKING:
    from fairseq_captrans.evaluation.before_and_after import BeforeAndAfter

STEPS = ("Reading the captions and photos", "Training", "Writing the new model", "Comparing it with the last one")
_STEP_STARTS = (0.0, 0.2, 0.85, 0.95, 1.0)  # on the bar
_STEP = re.compile(r"Step (\d) of 3")
_STAGE = re.compile(r"stage (\d+) of (\d+)")
_COUNT = re.compile(r": ([\d,]+) of ([\d,]+) ")


@dataclass(frozen=True)
class Status:
    phase: str = "idle"  # or running, done, stopped or failed
    step: int = 0
    share: float = 0.0
    detail: str = ""  # the last line of progress, or the cause of a failure
    began: float = 0.0
    result: BeforeAndAfter | None = None

    def after(self, line: str) -> Status:
        """`line` is what `learn` has just said."""
        if step := _STEP.match(line):
            return replace(self, step=int(step[1]) - 1, share=_STEP_STARTS[int(step[1]) - 1], detail="")
        stage, count = _STAGE.match(line), _COUNT.search(line)
        if not stage and not count:
            return self
        part = min(1, _number(count[1]) / max(1, _number(count[2]))) if count else 1
        if stage:
            part = (int(stage[1]) - 1 + part) / int(stage[2])
        elif self.step == 1:  # what a stage does before its first update
            part = 0
        start, end = _STEP_STARTS[self.step : self.step + 2]
        return replace(self, share=max(self.share, start + part * (end - start)), detail=line)


class Retraining:
    def __init__(self, again: Again, options: Sequence[str], models: Models) -> None:
        self.status = Status()
        self._again, self._options, self._models = again, options, models
        self._lock, self._stopping = threading.Lock(), False
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[str] | None = None

    def start(self, model: Path | None) -> None:
        """`model` is the one in use. While a training runs, this does nothing."""
        with self._lock:
            if self.status.phase != "running":
                self.status, self._stopping = Status("running", began=time.time()), False
                self._thread = threading.Thread(target=self._run, args=(model,))
                self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            if self._process:
                self._process.terminate()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join()

    def _run(self, model: Path | None) -> None:
        try:
            arguments = self._again.command(self._options)
            self._models.end_choice()
            if not self._learn(arguments):
                self.status = Status("stopped")
                return
            self.status = replace(self.status, step=3, share=_STEP_STARTS[3], detail="")
            old, result = self._again.compare(model)
            self._models.offer(self._again.bundle, old, "old" if result.is_worse else "new")
            self.status = Status("done", result=result)
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else first_line(error)
            say(f"error: training failed: {cause}")
            self.status = Status("failed", detail=cause)

    def _learn(self, arguments: list[str]) -> bool:
        """False if it was stopped."""
        last_lines = deque[str](maxlen=12)
        with self._lock:
            if self._stopping:
                return False
            self._process = process = subprocess.Popen(
                [sys.executable, "-m", "fairseq_captrans", "learn", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {LIFELINE: "1", "PYTHONUNBUFFERED": "1"},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        with process:
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)  # the page comes first
            for line in map(str.rstrip, process.stdout or ()):
                say(line)
                if line.startswith("error: "):
                    last_lines.clear()
                last_lines.append(line.removeprefix("error: "))
                self.status = self.status.after(line)
            process.wait()  # before its standard input closes, which would end it
        has_ended = any("bundle: the model" in line for line in last_lines)  # a crash has the status of a bad photo
        if process.returncode == 0 or (process.returncode == EXIT_SOME_FAILED and has_ended):
            return True
        if self._stopping:
            return False
        raise UserError("\n".join(last_lines) or f"`captrans learn` ended with the status {process.returncode}")


def _number(text: str) -> int:
    return int(text.replace(",", ""))
