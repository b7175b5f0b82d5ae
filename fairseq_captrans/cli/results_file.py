"""Writing results to the file that `-o` names, without destroying anyone's work."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from fairseq_captrans.errors import UserError
from fairseq_captrans.files import cache_folder, replacing


@contextmanager
def results_file(path: Path | None, *, overwrite: bool) -> Iterator[TextIO]:
    """Standard output, or a file that appears when it is whole. It replaces only earlier results, unless told to."""
    if path is None:
        yield sys.stdout
    elif path.exists() and not path.is_file():  # a pipe or a device
        with path.open("w", encoding="utf-8", errors="surrogateescape") as file:
            yield file
    else:
        if not overwrite and path.exists() and path.stat().st_size and not _receipt(path).exists():
            problem = "this file exists, and is not as captrans wrote it"
            raise UserError(problem, "Write to another file, or add --overwrite.", path)
        with (
            replacing(path.resolve()) as scratch,
            scratch.open("w", encoding="utf-8", errors="surrogateescape") as file,
        ):
            yield file
        with suppress(OSError):  # without a receipt, the next time asks for --overwrite
            receipt = _receipt(path)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def _receipt(path: Path) -> Path:
    """Results look like people's own caption files, so the cache remembers them by their content."""
    with path.open("rb") as file:
        return cache_folder() / "written" / hashlib.file_digest(file, "sha256").hexdigest()
