"""Reading text files line by line, as they are really saved."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from fairseq_captrans.errors import UserError

_OPENERS: list[tuple[re.Pattern[bytes], Any]] = [
    (re.compile(rb"\x1f\x8b"), gzip.open),
    (re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"), bz2.open),
    (re.compile(rb"\xfd7zXZ\x00"), lzma.open),
]
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it begins with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff\0]")


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: ".json" for "captions.JSON.gz"."""
    path = Path(path.name.lower())
    return (Path(path.stem) if path.suffix in _COMPRESSED_SUFFIXES else path).suffix


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a file, which may be compressed, without their ends.

    Only a line feed ends a line. A carriage return or a Unicode separator inside a sentence would otherwise make
    aligned files slip against each other.
    """
    with _open_text(path) as file:
        for number, line in enumerate(file, 1):
            if _UNDECODED.search(line):
                raise UserError("this is not UTF-8 text", "Save the file with the encoding UTF-8.", path, number)
            yield line.rstrip("\r\n")


def read_text(path: Path) -> str:
    return "\n".join(read_lines(path))


def read_aligned(paths: Sequence[Path]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The number of each line, with that line of every file. Blank lines past the end of a shorter file are let go."""
    for number, lines in enumerate(zip_longest(*map(read_lines, paths)), 1):
        if None not in lines:
            yield number, lines
        elif longer := [path for path, line in zip(paths, lines, strict=True) if line and line.strip()]:
            shorter = paths[lines.index(None)]
            short, long = (sum(1 for _ in read_lines(path)) for path in (shorter, longer[0]))
            raise UserError(
                f"this file has {long:,} lines, but {shorter} has {short:,}",
                "Aligned files need one line each for every row. Look for a missing line, or a break in a sentence.",
                longer[0],
                number,
            )


@contextmanager
def _open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    try:
        with path.open("rb") as raw:
            start = raw.peek(10)
            file = next((opener(raw) for magic, opener in _OPENERS if magic.match(start)), raw)
            file = io.BufferedReader(file, 1 << 16)
            start = file.peek(1 << 16)
            encoding = next((name for mark, name in _MARKED_ENCODINGS.items() if start.startswith(mark)), "utf-8-sig")
            sample = start.decode(encoding, errors="ignore")
            newline = "\r" if "\r" in sample and "\n" not in sample else "\n"  # as old Macs end their lines
            yield io.TextIOWrapper(file, encoding, errors="surrogateescape", newline=newline)
    except FileNotFoundError:
        raise UserError("no such file", "Check the path.", path) from None
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise UserError(f"cannot read this file ({error})", "Check that it is a whole text file.", path) from error
