"""What the plugin changes in the process of a fairseq command. A program that only imports fairseq is left alone."""

from __future__ import annotations

import sys
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.file_io import PathManager

from fairseq_captrans.errors import EXIT_USER_ERROR, UserError
from fairseq_captrans.files import link_or_copy, replacing
from fairseq_captrans.hardware import keep_freed_memory


def harden() -> None:
    _report_user_errors_briefly()
    _save_checkpoints_atomically()
    keep_freed_memory()


def _report_user_errors_briefly() -> None:
    usual = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if not isinstance(error, UserError):
            usual(kind, error, traceback)
            return
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_USER_ERROR)

    sys.excepthook = report


def _save_checkpoints_atomically() -> None:
    """fairseq overwrites `checkpoint_last.pt` in place, and retries a failed save by appending to the broken file."""
    usual_save = checkpoint_utils.torch_persistent_save

    def save(state: Any, filename: str, async_write: bool = False) -> None:
        if async_write or PathManager.path_requires_pathmanager(filename):
            usual_save(state, filename, async_write)
            return
        with replacing(Path(filename)) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    class AtomicPathManager(PathManager):
        @staticmethod
        def copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
            if PathManager.path_requires_pathmanager(dst_path):
                return PathManager.copy(src_path, dst_path, overwrite)
            link_or_copy(Path(src_path), Path(dst_path))
            return True

    checkpoint_utils.torch_persistent_save = save
    checkpoint_utils.PathManager = AtomicPathManager
