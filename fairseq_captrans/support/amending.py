"""Changing a little of a large file, wholly or not at all, and unseen by anyone who has it open or linked.

What is written past the file's end goes to disk at once, where no reader looks. What is written over its old bytes
waits in memory, and then goes into a log at the very end. Only when that log is safe on disk are the old bytes
changed, and the log cut off. If a kill leaves a whole log, readers lay it over the file, and the next writer
applies it.
"""

from __future__ import annotations

import fcntl
import io
import os
import shutil
import signal
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from fairseq_captrans.support.files import replacing
from fairseq_captrans.support.progress import say

_PATCH = struct.Struct("<QQ")  # the place and the length of the bytes that follow
_LOG_END = struct.Struct("<QQI12s")  # the file's size once it is patched, the patches' length and CRC-32, and the mark
_MARK = b"captrans-log"


class Snapshot(io.RawIOBase):
    """A file as its last amendment left it. Its position is its own, so a forked process may read on."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self._position = file, 0
        self.size, self._patches = _read_log(file.fileno())

    @classmethod
    def of(cls, path: Path) -> Snapshot:
        """Nobody amends the file until this is closed."""
        file = io.FileIO(path)
        with suppress(OSError):  # where there are no locks, writers get none either, and work on a copy
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"waiting for the program that is writing to {path}")
                fcntl.flock(file, fcntl.LOCK_SH)
        return cls(file)

    def is_at(self, path: Path) -> bool:
        return os.path.samestat(os.fstat(self._file.fileno()), path.stat())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        count = os.preadv(self._file.fileno(), [view], start)
        for place, patch in self._patches:
            if (first := max(place, start)) < (last := min(place + len(patch), start + count)):
                view[first - start : last - start] = patch[first - place : last - place]
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class Amendment(Snapshot):
    """Keeps a failed write or a Ctrl-C from its caller, and raises it at the end.

    HDF5 would crash the process over it, or go on as if the bytes had been written.
    """

    def __init__(self, file: io.FileIO) -> None:
        super().__init__(file)
        self.failure: BaseException | None = None
        self._old_size = self.size
        self._apply()

    def write(self, data: Any) -> int:
        view, start = memoryview(data).cast("B"), self._position
        over_old = max(0, self._old_size - start)
        if over_old:
            self._patches.append((start, bytes(view[:over_old])))
        try:
            if not self.failure:
                self._write_at(start + over_old, view[over_old:])
        except OSError as error:
            self.failure = error.with_traceback(None)  # its frames would keep parts of HDF5 alive, and crash the exit
        self._position += len(view)
        self.size = max(self.size, self._position)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size

    def drop_leftovers(self) -> None:
        """After a `truncate` to the content's own end: what lies beyond, a killed writer left."""
        self._old_size = min(self._old_size, self.size)

    @contextmanager
    def all_or_nothing(self) -> Iterator[Amendment]:
        try:
            try:
                with self._noting_signals():
                    yield self
            finally:
                if self.failure:
                    raise self.failure
            self._write_log()
        except BaseException as error:
            self._file.truncate(self._old_size)
            if isinstance(error, OSError) and error.errno and not error.filename:
                error.filename = str(self._file.name)
            raise
        self._apply()

    @contextmanager
    def _noting_signals(self) -> Iterator[None]:
        def handle(number: int, frame: FrameType | None) -> None:
            try:
                usual[number](number, frame)
            except BaseException as stop:
                self.failure = stop.with_traceback(None)
                if frame is None or frame.f_globals is not globals():  # or else HDF5 may be the caller
                    raise

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        usual: dict[int, Any] = {number: own for number in numbers if callable(own := signal.getsignal(number))}
        try:
            for number in usual:
                signal.signal(number, handle)
            yield
        finally:
            for number, own in usual.items():
                signal.signal(number, own)

    def _write_log(self) -> None:
        end = max(self.size, self._old_size)
        self._file.truncate(end)
        if self._patches:
            os.fsync(self._file.fileno())  # a whole log must not outlive what it points to
            log = b"".join(_PATCH.pack(place, len(patch)) + patch for place, patch in self._patches)
            self._write_at(end, log + _LOG_END.pack(self.size, len(log), zlib.crc32(log), _MARK))
            os.fsync(self._file.fileno())

    def _apply(self) -> None:
        if self._patches:
            for place, patch in self._patches:
                self._write_at(place, patch)
            os.fsync(self._file.fileno())
            self._file.truncate(self.size)
            os.fsync(self._file.fileno())  # or a power cut could bring the log back, over later changes
        self._old_size, self._patches = self.size, []

    def _write_at(self, place: int, data: bytes | memoryview) -> None:
        while data:
            count = os.pwrite(self._file.fileno(), data, place)
            place, data = place + count, data[count:]


@contextmanager
def creating(path: Path) -> Iterator[Amendment]:
    """A new file, which appears only when it is whole."""
    with replacing(path) as scratch, Amendment(io.FileIO(scratch, "w+")) as file, file.all_or_nothing():
        yield file


@contextmanager
def amending(path: Path) -> Iterator[Amendment]:
    """In place if nobody else could see that, or else on a copy that replaces it. Hold `only_writer` around this."""
    if own := _open_if_unshared(path):
        with own, Amendment(own) as file, file.all_or_nothing():
            yield file
    else:
        with replacing(path) as scratch:
            shutil.copyfile(path, scratch)
            with Amendment(io.FileIO(scratch, "r+")) as file, file.all_or_nothing():
                yield file


def _open_if_unshared(path: Path) -> io.FileIO | None:
    with suppress(OSError):  # it is read-only, or open somewhere, or the file system has no locks
        file = io.FileIO(path, "r+")
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink == 1 and not path.is_symlink():
                return file
        file.close()
    return None


def _read_log(descriptor: int) -> tuple[int, list[tuple[int, bytes]]]:
    """The file's size and its patches. A torn log has none: the old bytes were not yet touched."""
    whole = os.fstat(descriptor).st_size
    if (end := whole - _LOG_END.size) < 0:
        return whole, []
    size, length, checksum, mark = _LOG_END.unpack(os.pread(descriptor, _LOG_END.size, end))
    if (
        mark != _MARK
        or size + length > end
        or zlib.crc32(log := os.pread(descriptor, length, end - length)) != checksum
    ):
        return whole, []
    patches, rest = [], io.BytesIO(log)
    while len(header := rest.read(_PATCH.size)) == _PATCH.size:
        place, count = _PATCH.unpack(header)
        if place + count > end - length:
            return whole, []
        patches.append((place, rest.read(count)))
    return size, patches
