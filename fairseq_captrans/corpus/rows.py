"""The rows of a section of `corpus.toml`, whatever the formats of its files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, combinations, islice, starmap
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.corpus.config import Section
from fairseq_captrans.corpus.data_bin import read_data_bin
from fairseq_captrans.formats.authorship import Author
from fairseq_captrans.formats.caption import CaptionRow, ReadingNotes
from fairseq_captrans.formats.caption_json import find_line
from fairseq_captrans.formats.captions import names_its_photos, read_captions
from fairseq_captrans.formats.lines import read_aligned, read_lines
from fairseq_captrans.formats.pairs import Pair, read_pairs
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.stored.manifest import TRANSLATED_CAPTIONS
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.text.detokenize import detokenizer
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.names import tidy_name, without_box
from fairseq_captrans.vision.photo_index import PhotoIndex

ROWS_THAT_SHOW_THE_TOKENS, ROWS_THAT_SHOW_THE_LANGUAGE = 200, 20
_PAIRS = ("translations", "lexicon")


class CorpusRow(NamedTuple):
    photo: str | None
    texts: tuple[str, ...]
    line: int | None
    by_machine: bool = False  # any of its texts
    teachers: tuple[Author | None, ...] = ()  # of its machine texts in caption files; None if the file does not say


@dataclass(frozen=True)
class AlignedFiles:
    """Files that are read together: one text for each of `languages`, and perhaps a list of photos."""

    kind: str
    languages: tuple[str, ...]
    files: tuple[SourceFile, ...]
    images: SourceFile | None
    folder: str | None  # that its photos lie in
    by_machine: bool | None = None  # if set, only the rows that are a machine's, or only the others
    beside: tuple[tuple[SourceFile, str], ...] = field(default=(), compare=False)  # the section's files and languages

    def __str__(self) -> str:
        return " + ".join(dict.fromkeys(file.path.name for file in self.files))

    @property
    def is_data_bin(self) -> bool:
        return self.kind == "translations" and self.files[0] == self.files[1] and self.files[0].path.is_dir()

    def rows(self, *, detokenize: bool = True, notes: ReadingNotes | None = None) -> Iterator[CorpusRow]:
        """Detokenising a `data_bin` takes most of the time of reading it, and a count of its rows can do without."""
        notes = notes or ReadingNotes()
        if self.is_data_bin:
            return self._data_bin_rows(detokenize)
        if self.kind in _PAIRS:
            return (CorpusRow(None, pair.texts, pair.line, pair.by_machine) for pair in self._pairs(notes))
        if self.kind == "texts":
            if names_its_photos(self.files[0]):
                return (row._replace(photo=None) for row in self._named_rows(notes))
            return (CorpusRow(None, texts, number) for number, texts in read_aligned(self.files))
        rows = (row for row in self._rows_with_photos(notes) if self.by_machine in (None, row.by_machine))
        return rows if self.folder is None else (row._replace(photo=f"{self.folder}/{row.photo}") for row in rows)

    def error_at(self, photo: str, line: int | None, problem: str, remedy: str) -> UserError:
        """An error that points at where `photo` is named. Rows of a JSON document have no line, so it is looked up."""
        file = self.images or self.files[0]
        return file.error(problem, remedy, line or find_line(file, without_box(photo)[0]))

    def _data_bin_rows(self, detokenize: bool) -> Iterator[CorpusRow]:
        pairs = read_data_bin(self.files[0], self.languages)
        sample = list(islice(pairs, ROWS_THAT_SHOW_THE_TOKENS))
        first, second = (detokenizer([pair[side] for pair in sample], code) for side, code in enumerate(self.languages))
        if first is None or second is None:
            problem = "these tokens are not those of Moses, subword-nmt or SentencePiece"
            raise self.files[0].error(problem, "Give the raw text files that they were made from.")
        for number, pair in enumerate(chain(sample, pairs), 1):
            yield CorpusRow(None, (first(pair[0]), second(pair[1])) if detokenize else pair, number)

    def _pairs(self, notes: ReadingNotes) -> Iterator[Pair]:
        if self.files[0] == self.files[1]:
            return read_pairs(self.files[0], self.languages, notes)
        for file in self.files:
            if file.suffix in (".json", ".jsonl", ".csv", ".xlsx", ".tmx", ".zip"):
                remedy = "Give two files with one sentence a line, or name one file with both for each language."
                raise file.error("this is not plain text", remedy)
        return starmap(Pair, read_aligned(self.files))

    def _rows_with_photos(self, notes: ReadingNotes) -> Iterator[CorpusRow]:
        named = [names_its_photos(file) for file in self.files]
        if named and all(named):
            return self._named_rows(notes) if self.images is None else self._listed_rows(self.images, notes)
        if self.images is None or any(named):
            raise self.files[named.index(False)].error(
                "this file does not name its photos",
                'For plain text in every language, add images = "a list", with the photo of each line. '
                "For a table, add columns = { image = 1 }.",
            )
        return self._aligned_rows(self.images)

    def _aligned_rows(self, images: SourceFile) -> Iterator[CorpusRow]:
        for number, (photo, *texts) in read_aligned([images, *self.files]):
            if photo.strip():
                yield CorpusRow(tidy_name(photo), tuple(texts), number)
            elif any(map(str.strip, texts)):
                raise images.error("this line names no photo, but has a caption", "Fill in the name.", number)

    def _captions(self, side: int, notes: ReadingNotes) -> Iterator[CaptionRow]:
        for caption in read_captions(self.files[side], self.languages[side], notes):
            if caption.has_only_an_id:
                caption = caption._replace(photo=self._photos_by_id.get(caption.photo, caption.photo))
            yield caption

    @cached_property
    def _photos_by_id(self) -> dict[str, str]:
        """COCO's results have only ids. Annotations in the same section say which photos those are."""
        files = [(file, code) for file, code in self.beside if len(self.beside) > 1 and names_its_photos(file)]
        captions = (caption for file, code in files for caption in read_captions(file, code))
        return {caption.id: caption.photo for caption in captions if caption.id and not caption.has_only_an_id}

    def _named_rows(self, notes: ReadingNotes) -> Iterator[CorpusRow]:
        if len(self.files) == 1:
            yield from map(self._row_of, self._captions(0, notes))
            return
        # Triplets: a photo's n-th caption in one language translates its n-th in the other.
        pivots, targets = defaultdict[str, list[CaptionRow]](list), defaultdict[str, list[CaptionRow]](list)
        for side, by_photo in enumerate((pivots, targets)):
            own = ReadingNotes(
                self.languages if self.files[0] == self.files[1] else (), guessed_columns=notes.guessed_columns
            )
            for caption in self._captions(side, own):
                by_photo[caption.photo].append(caption)
            notes.dropped |= own.dropped  # the larger count, since the two sides of a triplet are one row
        for photo in pivots | targets:
            if len(pivots[photo]) != len(targets[photo]):
                counts = [
                    f"{len(side[photo])} in {code!r}"
                    for side, code in zip((pivots, targets), self.languages, strict=True)
                ]
                file, first = (self.files[0], pivots[photo][0]) if pivots[photo] else (self.files[1], targets[photo][0])
                raise file.error(
                    f"{photo!r} has unequal numbers of captions: {' and '.join(counts)}",
                    "Triplets are translations of each other. Put captions that are not in a [[captions]] section.",
                    first.line or find_line(file, photo),
                )
            for pivot, target in zip(pivots[photo], _in_order_of(pivots[photo], targets[photo]), strict=True):
                yield self._row_of(pivot, target)

    def _row_of(self, *sides: CaptionRow) -> CorpusRow:
        """A row of [[translated_captions]] is trained on as machine text, even after a correction."""
        teachers = tuple(side.teacher for side in sides if side.by_machine or self.kind == TRANSLATED_CAPTIONS)
        texts, by_machine = tuple(side.text for side in sides), any(side.by_machine for side in sides)
        return CorpusRow(sides[0].photo, texts, sides[0].line, by_machine, teachers)

    def _listed_rows(self, images: SourceFile, notes: ReadingNotes) -> Iterator[CorpusRow]:
        """Beside files that name their photos, a list chooses among them."""
        by_photo = defaultdict(list)
        for row in self._named_rows(notes):
            by_photo[without_box(str(row.photo))[0]].append(row)
        index = PhotoIndex(list(by_photo))
        for number, name in enumerate(read_lines(images), 1):
            if name.strip():
                try:
                    found = index.find(name)
                except UserError as error:
                    raise images.error(error.problem, error.remedy, number) from None
                if found is None:
                    raise images.error(f"{self.files[0]} has no caption of {name!r}", "Remove the line.", number)
                yield from (row._replace(line=number) for row in by_photo.pop(index.names[found], ()))
        notes.dropped.update(f"not listed in {images.path.name}" for rows in by_photo.values() for _ in rows)


def _in_order_of(pivots: list[CaptionRow], targets: list[CaptionRow]) -> list[CaptionRow]:
    """Where both languages number a photo's captions alike, the numbers pair them. Often they are all 0."""
    by_number = {target.number: target for target in targets}
    if len(by_number) == len(targets) and by_number.keys() == {pivot.number for pivot in pivots}:
        return [by_number[pivot.number] for pivot in pivots]
    return targets


def sources(section: Section) -> list[AlignedFiles]:
    # A file with both languages is in the target's code page, unless the target is English, which fits into any.
    codes = sorted(section.texts, key=lambda code: base_language(code) != "en")
    language_of = {file: code for code in codes for file in section.texts[code]}
    every_file = tuple((file, code) for code, files in section.texts.items() for file in files)

    def source(position: int, languages: tuple[str, ...], files: tuple[SourceFile, ...]) -> AlignedFiles:
        images = section.images[position % len(section.images)] if section.images else None
        # Hugging Face's names are relative to the metadata file, and train/ and test/ may each hold a 1.jpg.
        # With "..", a folder that holds the photos' own folder is not taken for a rival of their subfolders.
        is_metadata = files[0].path.name.lower().startswith("metadata.")
        parent = f"../{files[0].path.parent.resolve().name}" if is_metadata else None
        files = tuple(replace(file, language=language_of[file]) for file in files)
        images = images and replace(images, language=codes[-1])
        return AlignedFiles(section.kind, languages, files, images, section.folder or parent, beside=every_file)

    if section.kind == "uncaptioned":
        return [AlignedFiles(section.kind, (), (), images, section.folder) for images in section.images]
    if section.kind in ("triplets", *_PAIRS):
        pairs = enumerate(zip(*section.texts.values(), strict=True))
        found = [source(position, tuple(section.texts), files) for position, files in pairs]
    else:  # only those kinds declare sentences to be translations of each other
        found = [source(n, (code,), (file,)) for code, files in section.texts.items() for n, file in enumerate(files)]
    _check_languages_differ(found)
    return found


def _check_languages_differ(found: list[AlignedFiles]) -> None:
    """A file that is named for both languages must have a text for each."""
    languages = defaultdict(set)
    for source in found:
        for file, language in zip(source.files, source.languages, strict=True):
            languages[file].add(language)
    samples: dict[SourceFile, dict[str, list[str]]] = defaultdict(dict)
    for source in (source for source in found if any(len(languages[file]) > 1 for file in source.files)):
        rows = list(islice(source.rows(), ROWS_THAT_SHOW_THE_LANGUAGE))
        for side, (file, language) in enumerate(zip(source.files, source.languages, strict=True)):
            samples[file][language] = [row.texts[side] for row in rows]
    for file, by_language in samples.items():
        for one, other in combinations(by_language, 2):
            if any(by_language[one]) and by_language[one] == by_language[other]:
                raise _same_text(file, one, other)


def check_targets_differ(found: Iterable[AlignedFiles], pivot: str) -> None:
    """Each target reads its files by itself, so two could guess the same column. Varieties may share their text."""
    readers: dict[tuple[Path, tuple[str, ...]], str] = {}
    for source in (source for source in found if source.languages != (pivot,)):
        file, language = source.files[-1], source.languages[-1]
        sample = tuple(row.texts[-1] for row in islice(source.rows(), ROWS_THAT_SHOW_THE_LANGUAGE))
        first = readers.setdefault((file.path, sample), language)
        if any(sample) and base_language(first) != base_language(language):
            raise _same_text(file, first, language)


def _same_text(file: SourceFile, one: str, other: str) -> UserError:
    remedy = f"Give each its own file, or its own column: columns = {{ {one} = 2, {other} = 3 }}."
    return file.error(f"this file gives the same text for {one!r} and {other!r}", remedy)
