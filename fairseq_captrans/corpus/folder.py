"""Putting a `DATA` folder in place whole, or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq_captrans.corpus.manifest import FILE_NAME, read_manifest
from fairseq_captrans.errors import UserError
from fairseq_captrans.files import only_writer


@contextmanager
def building(output: Path) -> Iterator[Path]:
    """Yield a scratch folder that replaces `output` if the block succeeds."""
    output = output.resolve()
    scratch, old = (output.with_name(f".{output.name}.{state}") for state in ("tmp", "old"))
    with only_writer(output):
        _check_replaceable(output)
        for left_by_a_kill in (scratch, old):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
            if output.exists():
                _check_replaceable(output)
                output.rename(old)
            scratch.rename(output)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _check_replaceable(output: Path) -> None:
    if not output.exists():
        return
    if not output.is_dir():
        raise UserError("this is a file, not a folder", "Give -o a new or empty folder.", output)
    ours = {FILE_NAME, *read_manifest(output).files} if (output / FILE_NAME).exists() else set()
    if others := sorted(set(os.listdir(output)) - ours):
        problem = f"this folder holds {others[0]!r}, which `captrans prepare` did not write"
        raise UserError(problem, "Give -o a new or empty folder.", output)
