"""The XMP and text files that lie beside photos: finding them, and reading what a photo has."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from fairseq_captrans.formats.embedded import read_embedded
from fairseq_captrans.formats.lines import read_lines
from fairseq_captrans.formats.photo_texts import Marks, PhotoMetadata, PhotoText
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.formats.xmp import Xmp
from fairseq_captrans.vision.names import is_photo_name, tidy_name

MARKS_FILE = ".captrans-written-by.jsonl"  # a text file has no room for a mark, so its folder keeps them


class Sidecars:
    """For captions in one language. A folder is listed once. A `kind` is "xmp" or "txt"."""

    def __init__(self, language: str, encoding: str | None = None) -> None:
        self.language, self._encoding = language, encoding
        self._folders: dict[Path, _Folder] = {}
        self.damaged_photos: set[Path] = set()

    def of(self, photo: Path, kind: str) -> list[Path]:
        """dog.jpg.xmp, then dog.xmp, in any case of letters."""
        folder = self._folder(photo)
        names = folder.spelt_like(f"{photo.name}.{kind}")
        if folder.claims[_spelling(photo.name)] > 1:  # as of dog.jpg and Dog.JPG
            names = [name for name in names if Path(name).stem == photo.name]
        if self._owns_its_stem(photo):
            names += folder.spelt_like(f"{photo.stem}.{kind}")
        return [photo.with_name(name) for name in names]

    def place(self, photo: Path, kind: str, naming: str | None) -> Path:
        """Where to write. Without a `naming`, "full" or "stem", that is the sidecar that is there."""
        by_stem = (naming == "stem" if naming else kind == "txt") and self._owns_its_stem(photo)
        usual = photo.with_name(f"{photo.stem if by_stem else photo.name}.{kind}")
        there = (path for path in self.of(photo, kind) if not naming or _spelling(path.name) == _spelling(usual.name))
        return next(there, usual)

    def captions(self, photo: Path) -> list[PhotoText]:
        """The lines of its text file, or else one caption from XMP or IPTC. A person's come before a machine's."""
        lines = [line for line in self.lines(photo) if line.may_be_in(self.language)]
        if any(not line.by_machine for line in lines):
            return lines
        found = self.metadata(photo).caption(self.language)
        return [found] if found and not (lines and found.by_machine) else lines

    def lines(self, photo: Path) -> list[PhotoText]:
        texts: list[PhotoText] = []
        for path in self.of(photo, "txt"):
            marks = Marks(self._folder(photo).marks[_spelling(path.name)])
            lines = read_lines(SourceFile(path, encoding=self._encoding, language=self.language))
            texts += (marks.identify(line.strip()) for line in lines if line.strip())
        return texts

    def metadata(self, photo: Path) -> PhotoMetadata:
        packets = [Xmp.read(path) for path in self.of(photo, "xmp")]
        embedded = read_embedded(photo, self.language, self._encoding)
        if embedded.is_damaged:
            self.damaged_photos.add(photo)
        return PhotoMetadata([*packets, *filter(None, [embedded.xmp])], embedded.iptc_caption)

    def note_marks(self, text_file: Path, marks: list[str]) -> None:
        known = self._folder(text_file).marks[_spelling(text_file.name)]
        if known[-len(marks) :] != marks:
            with text_file.with_name(MARKS_FILE).open("a", encoding="ascii") as file:
                # The line break comes first, so that a line torn by a kill spoils no other.
                file.write("\n" + json.dumps({"file": text_file.name, "written_by": marks}))
            known += marks

    def look_again(self, photo: Path) -> None:
        """A long job lists a folder at its start, and a person may have written a sidecar since."""
        for name in (f"{base}.{kind}" for base in (photo.name, photo.stem) for kind in ("xmp", "txt")):
            if not self._folder(photo).spelt_like(name) and os.path.isfile(photo.with_name(name)):
                self.note_written(photo.with_name(name))

    def note_written(self, sidecar: Path) -> None:
        self._folder(sidecar).names[_spelling(sidecar.name)].add(sidecar.name)

    def _owns_its_stem(self, photo: Path) -> bool:
        """Beside dog.jpg and dog.png, dog.xmp could be either's."""
        return is_photo_name(photo.name) and self._folder(photo).claims[_spelling(photo.stem)] == 1

    def _folder(self, file: Path) -> _Folder:
        path = Path(os.path.abspath(file.parent))
        if path not in self._folders:
            self._folders[path] = _Folder(path)
        return self._folders[path]


class _Folder:
    """Everything is keyed by the spelling of a name."""

    def __init__(self, path: Path) -> None:
        self.names = defaultdict[str, set[str]](set)
        self.claims = Counter[str]()  # how many photos have this name, with or without their extension
        self.marks = defaultdict[str, list[str]](list)
        for name in os.listdir(path) if path.is_dir() else ():
            self.names[_spelling(name)].add(name)
            if is_photo_name(name):
                self.claims.update([_spelling(name), _spelling(Path(name).stem)])
        for line in (path / MARKS_FILE).read_bytes().splitlines() if MARKS_FILE in self.names else ():
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                entry = json.loads(line)
                self.marks[_spelling(entry["file"])] += map(str, entry["written_by"])

    def spelt_like(self, name: str) -> list[str]:
        return sorted(self.names.get(_spelling(name), ()))


def _spelling(name: str) -> str:
    return tidy_name(name).casefold()
