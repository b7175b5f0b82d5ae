"""Remembering work from one command to the next. A cache that is full, read-only or damaged stops no command."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from diskcache import Cache, Timeout

from fairseq_captrans.support.files import cache_folder, file_digest
from fairseq_captrans.support.progress import say

MOST_BYTES_OF_DIGESTS = 1 << 30
# File systems note times in steps of up to two seconds. Within a step, a file could change again and not show it.
SECONDS_TO_SETTLE = 2


class Memo:
    """Bytes by key, shared by commands that run side by side. Beyond `most_bytes` the oldest are forgotten."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._writes = folder, True
        # All in the database: a value in a file of its own could be cut short by a power cut.
        self._cache = self._attempt(Cache, folder, size_limit=most_bytes, disk_min_file_size=most_bytes)

    def get(self, key: bytes) -> bytes | None:
        return None if self._cache is None else self._attempt(self._cache.get, key)

    def put(self, key: bytes, value: bytes) -> None:
        if self._writes:
            self._attempt(self._cache.set, key, value)

    def _attempt(self, action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return action(*arguments, **options)
        except (OSError, sqlite3.Error, Timeout) as error:
            if self._writes:
                remedy = "Make room there, delete it, or set CAPTRANS_CACHE to another folder."
                say(f"warning: {self._folder} cannot keep work for the next time ({error}). {remedy}")
            self._writes = False
            return None


open_memo = lru_cache(maxsize=4)(Memo)


def remembered_digest(path: Path) -> str:
    """The file's SHA-256. It is read only if it has changed, or was never seen in this place."""
    memo, key, status = open_memo(cache_folder() / "digests", MOST_BYTES_OF_DIGESTS), os.path.abspath(path), path.stat()
    # A program can set a file's date back, but not the time of its last change of status.
    state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} ".encode()
    if (kept := memo.get(os.fsencode(key))) and kept.startswith(state):
        return kept.removeprefix(state).decode()
    has_settled = time.time() - status.st_ctime > SECONDS_TO_SETTLE
    digest = file_digest(path)
    if has_settled:
        memo.put(os.fsencode(key), state + digest.encode())
    return digest
