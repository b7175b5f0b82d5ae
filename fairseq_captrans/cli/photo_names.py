"""The photos that a command is given: as arguments, or by name on standard input."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from fairseq_captrans.errors import UserError
from fairseq_captrans.vision.photos import find_photos, no_photos

STANDARD_INPUT = Path("-")


def given_photos(arguments: Sequence[Path]) -> list[Path]:
    """A mistyped argument is refused. A name on standard input that leads nowhere fails later, as one photo."""
    if not arguments and sys.stdin.isatty():
        raise UserError("no photos are named", "Give photos or folders, or send their names to standard input.")
    arguments, photos = arguments or [STANDARD_INPUT], []
    for argument in arguments:
        for path in read_names(sys.stdin.buffer.read()) if argument == STANDARD_INPUT else [argument]:
            to_search = argument != STANDARD_INPUT or os.path.isdir(path)
            photos += [photo.path for photo in find_photos([path])] if to_search else [path]
    if not photos:
        raise no_photos(["standard input" if path == STANDARD_INPUT else path for path in arguments])
    return photos


def read_names(content: bytes) -> list[Path]:
    """One a line, or each ended by a NUL as `find -print0` does."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell saves a list
        content = content.decode("utf-16", errors="replace").encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    names = content.split(b"\0") if b"\0" in content else content.splitlines()
    return [Path(os.fsdecode(name)) for name in names if name.strip()]
