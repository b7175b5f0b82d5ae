"""Reading and checking `corpus.toml`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from fairseq_captrans.corpus.data_bin import has_language
from fairseq_captrans.corpus.named_sets import named_test_tables
from fairseq_captrans.corpus.settings import (
    BOTH_LANGUAGES,
    TOP_KEYS,
    PairKeys,
    PhotoKeys,
    ReadingKeys,
    Settings,
    Teachers,
    TranslationKeys,
    spelt_as,
)
from fairseq_captrans.corpus.tokenize import plain_line
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.formats.toml_table import Paths, TomlTable, read_toml
from fairseq_captrans.vision.names import tidy_name

TRAINING_KINDS = ("triplets", "captions", "translated_captions", "translations", "texts", "lexicon", "uncaptioned")
HELD_OUT_KINDS = ("valid", "test")
_PAIRED_KINDS = ("triplets", "translations", "lexicon")
_KEYS_WITHOUT_PHOTOS: dict[str, type[ReadingKeys]] = {
    "translations": TranslationKeys,
    "lexicon": PairKeys,
    "texts": ReadingKeys,
}
_USUAL_SPLITS = {"valid": ("val", "valid", "validation", "dev"), "test": ("test",)}
_TRAINING_SPLITS = ("train", "restval")


@dataclass(frozen=True)
class Section:
    kind: str
    name: str  # that of a named test set, or else the kind
    images: list[SourceFile]
    texts: dict[str, list[SourceFile]]  # by language, the pivot first
    folder: str | None


@dataclass(frozen=True)
class Adoption:
    data_bin: Path
    codes: dict[str, Path]  # for the languages that are in subwords


class Corpus(Settings):
    """The part of the file that concerns one of its targets."""

    target: str
    targets: list[str]  # all of them; declared anew, since as a key it has the name "target"
    path: Path
    teachers: Teachers
    sections: list[Section]
    adoption: Adoption | None
    given_keys: set[str]  # of those above the first section

    @property
    def wants_every_photo(self) -> bool:
        """An [[uncaptioned]] without a list stands for all the photos that have no caption."""
        return any(section.kind == "uncaptioned" and not section.images for section in self.sections)

    @property
    def needs_teaching(self) -> bool:
        named = self.teachers.describer or self.teachers.translator
        return bool(named) or self.has_section("uncaptioned")

    @property
    def test_sets(self) -> list[str]:
        return list(dict.fromkeys(section.name for section in self.sections if section.kind == "test"))

    def has_section(self, kind: str) -> bool:
        return any(section.kind == kind for section in self.sections)

    def plain(self, text: str, language: str) -> str:
        """The form in which sentences are compared."""
        return plain_line(text, language, self.letters.get(language, ""))

    def locate_teacher(self, name: str | None) -> str | None:
        """A folder's path starts from corpus.toml, like every other there. Any other name stays as it is."""
        return str(folder) if name and (folder := self.path.parent / os.path.expanduser(name)).is_dir() else name


def read_corpus(path: Path, *, without: str | None = None) -> Corpus:
    """For a command that takes one target."""
    corpus, *others = read_corpora(path, without=without)
    if others:
        remedy = "Give it a file with one; `captrans prepare` takes several."
        raise read_toml(path).error("target", "this command takes one target", remedy)
    return corpus


def read_corpora(path: Path, *, without: str | None = None) -> list[Corpus]:
    """One for each target. The sections of the kind `without` are left out, and their files need not exist."""
    top = read_toml(path)
    settings = top.read(Settings, sections=[*TRAINING_KINDS, *HELD_OUT_KINDS, "teachers"])
    if not settings.photos and not settings.features:
        raise top.error(None, "no photos are named", 'Add photos = "a folder", or features = "a file.h5".')
    table, *more = top.tables("teachers", single=True) or [replace(top, values={})]
    if more:
        raise more[0].error(None, "there are two sections of teachers", "Write one, headed [teachers].")
    teachers = table.read(Teachers, misplaced=TOP_KEYS)
    sections = [_section(*named, settings) for named in _tables(top, settings) if named[0] != without]
    if len(settings.targets) > 1:
        _check_several_targets(top, settings.targets, sections)
    return [
        Corpus.model_construct(
            **dict(settings),
            target=target,
            path=path,
            teachers=teachers,
            sections=[own for section in sections if (own := _part_for(target, section, settings))],
            adoption=None if without == "translations" else _adoption(top, settings),
            given_keys=settings.model_fields_set,
        )
        for target in settings.targets
    ]


def _check_several_targets(top: TomlTable, targets: list[str], sections: list[Section]) -> None:
    for kind in ("teachers", "uncaptioned", "lexicon"):
        if tables := top.tables(kind, single=kind == "teachers"):
            remedy = "Take this section out. A teacher's captions can come as [[translated_captions]]."
            raise tables[0].error(None, "machine captions are written for one target at a time", remedy)
    for target in targets:
        if not any(target in section.texts for section in sections if section.kind in TRAINING_KINDS):
            raise top.error("target", f"no training section has {target!r} text", "Add some, or take that target out.")


def _part_for(target: str, section: Section, settings: Settings) -> Section | None:
    """Pivot captions serve every target. Other pivot text goes with the targets of its section, if it has any."""
    is_for_others = target not in section.texts and not section.texts.keys().isdisjoint(settings.targets)
    texts = {code: files for code, files in section.texts.items() if code in (settings.pivot, target)}
    if section.kind == "translations" and not is_for_others:
        own = [not _is_data_bin_of_others(file.path, target, settings.targets) for file in texts[target]]
        texts, is_for_others = {code: list(compress(files, own)) for code, files in texts.items()}, not any(own)
    return None if is_for_others and not (section.kind == "captions" and texts) else replace(section, texts=texts)


def _is_data_bin_of_others(path: Path, target: str, targets: list[str]) -> bool:
    """One that has no target at all stays, so that reading it says what is wrong."""
    return not has_language(path, target) and any(has_language(path, other) for other in targets)


def _tables(top: TomlTable, settings: Settings) -> Iterator[tuple[str, str, TomlTable]]:
    """Each with its kind and its name."""
    for kind in (*TRAINING_KINDS, "valid"):
        yield from ((kind, kind, table) for table in top.tables(kind, single=kind == "valid"))
    taken = (settings.pivot, *settings.targets, *TRAINING_KINDS, *HELD_OUT_KINDS, *PhotoKeys.model_fields)
    yield from (("test", name, table) for name, table in named_test_tables(top, taken))


def _section(kind: str, name: str, table: TomlTable, settings: Settings) -> Section:
    pivot, targets = settings.pivot, settings.targets
    languages = {"texts": targets, "translated_captions": targets, "uncaptioned": []}.get(kind, [pivot, *targets])
    keys = _read_keys(kind, table, languages)
    columns = {spelt_as(key, languages): chosen for key, chosen in keys["columns"].items()}
    if unknown := sorted(set(columns) - {"image", *languages}):
        remedy = f"Its keys here are: {', '.join(['image', *languages])}."
        raise table.error("columns", f"columns cannot have the key {unknown[0]!r}", remedy)
    reading = SourceFile(
        Path(),
        encoding=keys["encoding"] or settings.encoding,
        sheet=keys["sheet"],
        columns=columns,
        splits=tuple(keys["split"]),
        usual_splits=_USUAL_SPLITS.get(kind, _TRAINING_SPLITS),
    )

    def files(*names: str) -> list[SourceFile]:
        return [replace(reading, path=path) for name in names for path in keys.get(name, [])]

    images = files("images")
    texts = {code: found for code in languages if (found := files(f"text in {code}", "data_bin"))}
    paired = kind in _PAIRED_KINDS
    needs_a_target = kind != "uncaptioned" and not (kind == "captions" and texts)
    for choices in [[pivot]] * paired + [targets] * needs_a_target:
        if texts.keys().isdisjoint(choices):
            problem = f"this section has no {' or '.join(map(repr, choices))} text"
            raise table.error(None, problem, f'Add {choices[0]} = "a file".')
    for code, found in texts.items() if paired else ():
        if len(found) != len(texts[pivot]):
            problem = "the two languages list different numbers of files"
            raise table.error(spelt_as(code, table.values), problem, "Files are paired in order.")
    if kind == "uncaptioned" and keys["folder"] and not images:
        raise table.error("folder", "folder is for the photos of a list", 'Add images = "a list", or remove it.')
    if len(images) > 1 and any(len(found) != len(images) for found in texts.values()):
        raise table.error("images", "these lists do not match the text files", "Give one list, or one for each file.")
    folder = keys.get("folder")
    return Section(kind, name, images, texts, folder and tidy_name(folder).rstrip("/"))


def _adoption(top: TomlTable, settings: Settings) -> Adoption | None:
    languages, found = [settings.pivot, *settings.targets], None
    for table in top.tables("translations", single=False):
        keys = _read_keys("translations", table, languages)
        codes = {spelt_as(code, languages): paths for code, paths in keys["bpe_codes"].items()}
        if not keys["adopt_dictionaries"]:
            if codes:
                raise table.error(
                    "bpe_codes", "bpe_codes is for adopted dictionaries", "Add adopt_dictionaries = true."
                )
            continue
        if len(settings.targets) > 1:
            raise table.error("adopt_dictionaries", "an adopted dictionary has one target", "Keep one, or adopt none.")
        if found or len(keys["data_bin"]) != 1:
            remedy = "Give it in one section only, beside a data_bin that names one folder."
            raise table.error("adopt_dictionaries", "it is not clear whose dictionaries to adopt", remedy)
        codes = dict.fromkeys(languages, codes[BOTH_LANGUAGES]) if codes.keys() == {BOTH_LANGUAGES} else codes
        if codes.keys() - set(languages) or any(len(paths) > 1 for paths in codes.values()):
            remedy = 'Give one file, or one for each language: {{ {} = "a file", {} = "another" }}.'.format(*languages)
            raise table.error("bpe_codes", "it is not clear which language these codes are for", remedy)
        found = Adoption(keys["data_bin"][0], {code: path for code, [path] in codes.items()})
    return found


def _read_keys(kind: str, table: TomlTable, languages: list[str]) -> dict[str, Any]:
    """The files of a language are under "text in CODE", however the section spells that code."""
    texts: dict[str, Any] = {
        f"text in {code}": (Paths, Field([], alias=spelt_as(code, table.values))) for code in languages
    }
    model = create_model("SectionKeys", __base__=_KEYS_WITHOUT_PHOTOS.get(kind, PhotoKeys), **texts)
    return dict(table.read(model, misplaced=TOP_KEYS))
