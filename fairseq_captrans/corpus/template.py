"""A `corpus.toml` to start from."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fairseq_captrans.formats.caption import ReadingNotes
from fairseq_captrans.formats.captions import names_its_photos, read_captions
from fairseq_captrans.formats.encodings import usual_code_page
from fairseq_captrans.formats.source_file import Column, SourceFile
from fairseq_captrans.formats.toml_table import LANGUAGE_CODE
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say

_TEMPLATE = """\
# What `captrans prepare` reads. Paths are relative to this file; a line that begins with # does nothing.

target = "{target}"  # the language that you want captions in
pivot = "{pivot}"  # a language with more data, to go through; name one even if you have no text in it
photos = {photos}  # a folder, or a list of folders
{encoder}# extra_words = 3000  # with few captions: also learn this many words of the [[translations]]

# Your captions: CSV, XLSX, COCO JSON and more. A table needs a column of photo names and one of captions.
{captions}
{columns}
# encoding = "{code_page}"  # only if the file is not Unicode

# Also learn from the photos that have no caption.
{uncaptioned}

# Pretrained models that describe those photos, and translate what is in the pivot.
{teachers}

# Each of the next three is optional, and they help most together.

# Photos with a pivot caption and its translation. If your own table has both, use this in place of [[captions]] above.
# [[triplets]]
# {pivot} = "both.csv"
# {target} = "both.csv"

# More photos, with pivot captions alone. Add their folder to `photos`.
# [[captions]]
# {pivot} = "captions_{pivot}.json"

# Sentences and their translations, line by line.
# [[translations]]
# {pivot} = "sentences.{pivot}"
# {target} = "sentences.{target}"

# Machine translations of your pivot captions, such as `captrans translate` makes.
# [[translated_captions]]
# {target} = "translated.jsonl"

# About 5% of your photos are set aside to choose the model, and 5% to test it. To choose them yourself:
# [valid]
# {target} = "valid.csv"

# [test]
# {target} = "test.csv"
"""
_NO_TEACHERS = """\
# [teachers]
# describer = "HuggingFaceTB/SmolVLM-256M-Instruct"
# translator = "google-t5/t5-small"  # for German, French and Romanian; the manual names others"""


def corpus_template(
    place: Path,
    target: str,
    photos: Path,
    captions: Path,
    *,
    pivot: str | None = None,
    encoder: str | None = None,
    teachers: Mapping[str, str] | None = None,
    use_everything: bool = False,
) -> str:
    """For the file `place`. With `use_everything`, the photos without a caption count, and so does a pivot column."""
    pivot = pivot or ("de" if target.lower().split("-")[0] == "en" else "en")
    if target.lower() == pivot.lower() or not all(map(LANGUAGE_CODE.fullmatch, (target, pivot))):
        raise UserError("the target and the pivot need the codes of two languages", "Give codes such as zh or pt-BR.")

    def seen_from_there(path: Path) -> str:
        return _toml(str(path) if path.is_absolute() else os.path.relpath(path.resolve(), place.resolve().parent))

    columns = _guessed_columns(captions, target)
    example = f"# {columns_line({'image': 'File', target: 'Caption'})}  # only if the headers leave it unclear"
    in_both = use_everything and not columns and _has_triplets(captions, pivot, target)
    kind, languages = ("triplets", [pivot, target]) if in_both else ("captions", [target])
    named = [
        f"{role} = {seen_from_there(Path(name)) if os.path.isdir(name) else _toml(name)}"
        for role, name in (teachers or {}).items()
    ]
    section = [f"[[{kind}]]", *(f"{code} = {seen_from_there(captions)}" for code in languages)]
    if named and _has_no_row(captions, target):  # teachers can do without, but `prepare` takes it for a mistake
        say(f"warning: {captions} holds no caption, so the model learns from its teachers alone")
        section = [f"# {line}" for line in section]
    return _TEMPLATE.format(
        target=target,
        pivot=pivot,
        photos=seen_from_there(photos),
        encoder=f"encoder = {_toml(encoder)}\n" if encoder else "",
        captions="\n".join(section),
        columns=f"{columns_line(columns)}  # guessed from the cells" if columns else example,
        code_page=usual_code_page(target) or "cp1252",
        uncaptioned="[[uncaptioned]]" if use_everything else "# [[uncaptioned]]",
        teachers="\n".join(["[teachers]", *named]) if named else _NO_TEACHERS,
    )


def columns_line(columns: Mapping[str, Column]) -> str:
    return f"columns = {{ {', '.join(f'{key} = {_toml(column)}' for key, column in columns.items())} }}"


def _guessed_columns(path: Path, language: str) -> dict[str, Column]:
    file, notes = SourceFile(path, language=language), ReadingNotes()
    try:
        if path.is_file() and names_its_photos(file):
            next(read_captions(file, language, notes), None)
    except UserError as error:  # its remedy is a line in the file that is about to be written
        say(f"warning: {error}")
    return notes.guessed_columns


def _has_no_row(path: Path, language: str) -> bool:
    """Not even one that is left out for a reason, of which `prepare` will tell."""
    file, notes = SourceFile(path, language=language), ReadingNotes()
    with suppress(UserError):
        if path.is_file() and names_its_photos(file):
            return next(read_captions(file, language, notes), None) is None and not notes.dropped
    return False


def _has_triplets(path: Path, pivot: str, target: str) -> bool:
    """Whether the file says which of its text is in the pivot, and has some beside every caption of a person's."""
    file, notes = SourceFile(path, language=target), ReadingNotes()
    with suppress(UserError):
        if path.is_file() and names_its_photos(file):
            pivots, targets = (list(read_captions(file, code, notes)) for code in (pivot, target))
            pairs = [pair for pair in zip(pivots, targets, strict=False) if pair[1].text.strip()]
            by_people = [(one, other) for one, other in pairs if one.text.strip() and not one.by_machine]
            if notes.guessed_columns or all(one.text == other.text for one, other in by_people):
                return False
            if len(pivots) == len(targets) and sum(one.photo == other.photo for one, other in by_people) == len(pairs):
                return True
            say(
                f"warning: {path} has {pivot!r} text beside only some captions, so that text is not taken for their "
                "translation. Fill in the rest, or give those rows a file of their own, as [[triplets]] in corpus.toml"
            )
    return False


def _toml(value: Column) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML takes JSON's escapes
