"""The folder of `captrans learn`, in which nothing that the user has changed is ever lost."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

CORPUS = "corpus.toml"
REVIEWED = "reviewed"  # the folder with a copy of the people's rows of each file of `captrans review`
# The digest after it tells whether the file has been edited, and whether the command's options have changed.
HEADER = "# Written by `captrans learn`, which keeps your changes as long as this line stays:"


def is_project(folder: Path) -> bool:
    return (folder / CORPUS).is_file() and HEADER.encode() in (folder / CORPUS).read_bytes()


def last_bundle_put_away(folder: Path) -> Path | None:
    numbered = [path for path in folder.glob("earlier/*/bundle") if path.parent.name.isdecimal()]
    return max(numbered, key=lambda path: int(path.parent.name), default=None)


class Request(NamedTuple):
    captions: Path
    photos: Path
    language: str
    encoder: str | None
    teachers: Mapping[str, str]  # the keys of [teachers]
    start: Path | None = None  # the run or bundle of --from


class Project:
    def __init__(self, folder: Path, request: Request) -> None:
        self.folder, self.request = folder, request
        self.corpus, self.data, self.run, self.bundle = (folder / n for n in (CORPUS, "data", "run", "bundle"))
        self.report, self.captions, self.corrected = (
            folder / n for n in ("report.html", "captions.csv", "corrected.csv")
        )

    def put_away(self, *paths: Path) -> Path:
        """In this order, into a new numbered folder, which is returned."""
        shelf = next(path for number in count(1) if not (path := self.folder / "earlier" / str(number)).exists())
        shelf.mkdir(parents=True)
        for path in paths:
            if path.exists():
                path.rename(shelf / path.name)
        return shelf
