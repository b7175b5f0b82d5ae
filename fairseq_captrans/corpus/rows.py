"""The rows of a section of `corpus.toml`, whatever the formats of its files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.corpus.captions import find_line, names_its_photos, read_captions
from fairseq_captrans.corpus.config import Section
from fairseq_captrans.corpus.lines import read_aligned, read_lines
from fairseq_captrans.corpus.names import PhotoIndex
from fairseq_captrans.errors import UserError


class Row(NamedTuple):
    photo: str | None
    texts: tuple[str, ...]
    line: int | None


@dataclass(frozen=True)
class Source:
    """Files that are read together: one text for each of `languages`, and perhaps a list of photos."""

    kind: str
    languages: tuple[str, ...]
    files: tuple[Path, ...]
    images: Path | None

    def rows(self) -> Iterator[Row]:
        named = [names_its_photos(file) for file in self.files]
        if self.kind in ("translations", "texts"):
            if any(named):
                remedy = "Put it in a [[captions]] section, or give a file with one sentence a line."
                raise UserError("this file names photos", remedy, self.files[named.index(True)])
            return (Row(None, lines, number) for number, lines in read_aligned(self.files))
        if all(named):
            return self._named_rows() if self.images is None else self._listed_rows(self.images)
        if self.images is None or any(named):
            raise UserError(
                "this file does not name its photos",
                'Add images = "a list", with the photo of each line, and use plain text for both languages.',
                self.files[named.index(False)],
            )
        return self._aligned_rows(self.images)

    def error_at(self, row: Row, problem: str, remedy: str) -> UserError:
        """An error that points at where `row` names its photo."""
        path = self.images or self.files[0]
        return UserError(problem, remedy, path, row.line or find_line(path, row.photo or ""))

    def _aligned_rows(self, images: Path) -> Iterator[Row]:
        for number, (photo, *texts) in read_aligned([images, *self.files]):
            if photo.strip():
                yield Row(photo.strip(), tuple(texts), number)
            elif any(map(str.strip, texts)):
                raise UserError("this line names no photo, but has a caption", "Fill in the name.", images, number)

    def _named_rows(self) -> Iterator[Row]:
        if len(self.files) == 1:
            yield from (Row(caption.photo, (caption.text,), caption.line) for caption in read_captions(self.files[0]))
            return
        # Triplets: a photo's n-th caption in one file translates its n-th in the other.
        pivots, targets = defaultdict(list), defaultdict(list)
        for by_photo, file in zip((pivots, targets), self.files, strict=True):
            for caption in read_captions(file):
                by_photo[caption.photo].append(caption)
        for photo in pivots | targets:
            if len(pivots[photo]) != len(targets[photo]):
                raise UserError(
                    f"{photo!r} has {len(pivots[photo])} captions here and {len(targets[photo])} in {self.files[1]}",
                    "Triplets are translations of each other. Put captions that are not in a [[captions]] section.",
                    self.files[0],
                    find_line(self.files[0], photo),
                )
            for pivot, target in zip(pivots[photo], targets[photo], strict=True):
                yield Row(photo, (pivot.text, target.text), pivot.line)

    def _listed_rows(self, images: Path) -> Iterator[Row]:
        """Beside files that name their photos, a list chooses among them."""
        by_photo = defaultdict(list)
        for row in self._named_rows():
            by_photo[str(row.photo)].append(row)
        index = PhotoIndex(list(by_photo))
        for number, name in enumerate(read_lines(images), 1):
            if name.strip():
                found = index.find(name)
                if found is None:
                    raise UserError(f"{self.files[0]} has no caption of {name!r}", "Remove the line.", images, number)
                yield from (row._replace(line=number) for row in by_photo.pop(index.names[found], ()))


def sources(section: Section) -> Iterator[Source]:
    def images(position: int) -> Path | None:
        return section.images[position % len(section.images)] if section.images else None

    if section.kind in ("triplets", "translations"):
        for position, files in enumerate(zip(*section.texts.values(), strict=True)):
            yield Source(section.kind, tuple(section.texts), files, images(position))
    else:  # only those two kinds declare sentences to be translations of each other
        for language, paths in section.texts.items():
            for position, file in enumerate(paths):
                yield Source(section.kind, (language,), (file,), images(position))
