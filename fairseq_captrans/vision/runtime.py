"""Running ONNX files on the CPU. Nothing here imports torch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.vision.pretrained import require


def open_session(path: Path, threads: int = 1) -> Any:
    """An `onnxruntime.InferenceSession` that reports to nobody, and whose threads sleep while they wait."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # only this stops the uploader, and only before onnxruntime starts
    onnxruntime = require("onnxruntime")
    onnxruntime.disable_telemetry_events()  # for Windows, and for a program that started it earlier
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def thread_count() -> int:
    """What OMP_NUM_THREADS says, as for torch, or else the cores that this process may use."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else cpu_count(only_physical_cores=True)


class SideBySide:
    """Runs a converted tower on one item a thread.

    No thread waits for another, and since each item is rounded alone, its result never depends on its neighbours.
    """

    def __init__(self, path: Path) -> None:
        try:
            self._session = open_session(path)
        except UserError:
            raise
        except Exception as error:  # onnxruntime's have no common class
            problem = f"onnxruntime cannot load this converted network ({first_line(error)})"
            raise UserError(problem, "Delete this folder, and it is made again.", path.parent) from error

    def run(self, items: Sequence[np.ndarray]) -> list[np.ndarray]:
        name = self._session.get_inputs()[0].name
        with ThreadPoolExecutor(thread_count()) as pool:
            return list(pool.map(lambda item: self._session.run(None, {name: item})[0], items))
