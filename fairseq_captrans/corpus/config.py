"""Reading and checking `corpus.toml`."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_captrans.corpus.lines import read_text
from fairseq_captrans.errors import UserError
from fairseq_captrans.text.words import TextMode
from fairseq_captrans.vision.encoders import ENCODERS

TRAINING_KINDS = ("triplets", "captions", "translations", "texts")
HELD_OUT_KINDS = ("valid", "test")
_SETTINGS = (
    *("pivot", "target", "photos", "features", "encoder", "missing_photos"),
    *("text", "vocabulary", "min_count", "bpe", "min_pair_words", "max_words"),
)
_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*")


@dataclass(frozen=True)
class Section:
    kind: str
    images: list[Path]
    texts: dict[str, list[Path]]  # by language, the pivot first


@dataclass(frozen=True, kw_only=True)
class Corpus:
    path: Path
    pivot: str
    target: str
    photos: list[Path]
    features: list[Path]
    encoder: str | None
    drop_missing_photos: bool
    text: TextMode
    vocabulary: str
    min_count: dict[str, int]  # by language
    bpe: dict[str, int]  # merges, by language
    min_pair_words: int
    max_words: int
    sections: list[Section]

    def of_kind(self, kind: str) -> list[Section]:
        return [section for section in self.sections if section.kind == kind]


def read_corpus(path: Path) -> Corpus:
    text = read_text(path)
    try:
        top = _Table(path, text.split("\n"), tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        remedy = "Correct it there. Text stands in quotes, and a path with backslashes in single ones."
        raise UserError(f"this is not valid TOML: {error}", remedy, path, int(line[1]) if line else None) from error

    top.allow_only([*_SETTINGS, *TRAINING_KINDS, *HELD_OUT_KINDS])
    languages = pivot, target = top.language("pivot"), top.language("target")
    if pivot == target:
        raise top.error("target", "the pivot and the target are the same language", "Give two different codes.")
    if "photos" not in top.values and "features" not in top.values:
        raise top.error(None, "no photos are named", 'Add photos = "a folder", or features = "a file.h5".')
    return Corpus(
        path=path,
        pivot=pivot,
        target=target,
        photos=top.paths("photos"),
        features=top.paths("features"),
        encoder=top.choice("encoder", list(ENCODERS)) if "encoder" in top.values else None,
        drop_missing_photos=top.choice("missing_photos", ["refuse", "drop"]) == "drop",
        text=top.choice("text", ["natural", "paper"]),
        vocabulary=top.choice("vocabulary", ["captions", "all"]),
        min_count=top.count_by_language("min_count", languages, default=1),
        bpe=top.count_by_language("bpe", languages, default=0),
        min_pair_words=top.count("min_pair_words", default=1),
        max_words=top.count("max_words", default=50),
        sections=[
            _section(kind, table, pivot, target)
            for kind in (*TRAINING_KINDS, *HELD_OUT_KINDS)
            for table in top.tables(kind)
        ],
    )


def _section(kind: str, table: _Table, pivot: str, target: str) -> Section:
    with_photos = kind not in ("translations", "texts")
    table.allow_only([target] if kind == "texts" else [pivot, target, *["images"] * with_photos])
    texts = {language: table.paths(language) for language in (pivot, target) if language in table.values}
    images = table.paths("images")

    paired = kind in ("triplets", "translations")
    needed = [pivot, target] if paired else [] if kind == "captions" and texts else [target]
    for language in needed:
        if language not in texts:
            raise table.error(None, f"this section has no {language!r} text", f'Add {language} = "a file".')
    if paired and len(texts[pivot]) != len(texts[target]):
        raise table.error(target, "the two languages list different numbers of files", "Files are paired in order.")
    if len(images) > 1 and any(len(files) != len(images) for files in texts.values()):
        raise table.error("images", "these lists do not match the text files", "Give one list, or one for each file.")
    return Section(kind, images, texts)


class _Table:
    """A table of the file, with checked access to its values. Errors name the line, which `tomllib` does not keep."""

    def __init__(self, path: Path, lines: list[str], values: dict[str, Any], header_line: int | None = None) -> None:
        self.path, self.lines, self.values, self.header_line = path, lines, values, header_line

    def error(self, key: str | None, problem: str, remedy: str) -> UserError:
        start = self.header_line or 1
        found = [number for number in self._lines_of(key) if number >= start] if key else []
        return UserError(problem, remedy, self.path, found[0] if found else self.header_line)

    def allow_only(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key in keys:
                continue
            remedy = f"The keys here are: {', '.join(keys)}."
            if key in _SETTINGS:
                remedy = "Move this setting to the top of the file, above the first section."
            elif close := difflib.get_close_matches(key.lower(), keys, n=1):
                remedy = f"Did you mean {close[0]!r}? {remedy}"
            raise self.error(key, f"unknown key {key!r}", remedy)

    def language(self, key: str) -> str:
        code = self.values.get(key)
        if not isinstance(code, str) or not _LANGUAGE_CODE.fullmatch(code) or code in _SETTINGS:
            raise self.error(key, f"{key} needs a language code", f'Write, for example, {key} = "de" or "pt-BR".')
        return code

    def choice(self, key: str, choices: list[str]) -> Any:
        """The first choice is the default."""
        value = self.values.get(key, choices[0])
        if value not in choices:
            raise self.error(key, f"{key} cannot be {value!r}", f"Choose one of: {', '.join(choices)}.")
        return value

    def count(self, key: str, *, default: int) -> int:
        return self._checked_count(key, self.values.get(key, default), least=min(default, 1))

    def count_by_language(self, key: str, languages: tuple[str, str], *, default: int) -> dict[str, int]:
        given = self.values.get(key)
        if not isinstance(given, dict):
            return dict.fromkeys(languages, self.count(key, default=default))
        if not set(given) <= set(languages):
            raise self.error(key, f"{key} names another language", f"Its keys are: {', '.join(languages)}.")
        return {code: self._checked_count(key, given.get(code, default), least=default) for code in languages}

    def paths(self, key: str) -> list[Path]:
        if key not in self.values:
            return []
        names = self.values[key] if isinstance(self.values[key], list) else [self.values[key]]
        if not names or not all(isinstance(name, str) and name for name in names):
            raise self.error(key, f"{key} needs a path or a list of paths", f'Write {key} = "a/path", in quotes.')
        paths = [self.path.parent / Path(name.replace("\\", "/")).expanduser() for name in names]
        for path in paths:
            if not path.exists():
                raise self.error(key, f"{path} does not exist", "Paths are relative to the folder of this file.")
        return paths

    def tables(self, kind: str) -> list[_Table]:
        found = self.values.get(kind, [])
        found = [found] if isinstance(found, dict) else found
        if not isinstance(found, list) or not all(isinstance(values, dict) for values in found):
            header = f"[{kind}]" if kind in HELD_OUT_KINDS else f"[[{kind}]]"
            raise self.error(kind, f"{kind} must be a section", f"Write {header} on a line, and its keys below.")
        headers = iter(self._lines_of(kind))
        return [_Table(self.path, self.lines, values, next(headers, None)) for values in found]

    def _checked_count(self, key: str, value: Any, *, least: int) -> int:
        if type(value) is not int or value < least:
            raise self.error(key, f"{key} cannot be {value!r}", f"Give a whole number, {least} or more, unquoted.")
        return value

    def _lines_of(self, key: str) -> list[int]:
        pattern = re.compile(rf"""\s*\[*\s*["']?{re.escape(key)}["']?\s*[=\].]""")
        return [number for number, line in enumerate(self.lines, 1) if pattern.match(line)]
