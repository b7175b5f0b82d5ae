"""Captions in JSON: COCO, Karpathy, AI Challenger, Crossmodal-3600, Hugging Face, Label Studio, plain records."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from fairseq_captrans.formats.authorship import TEACHER, WRITTEN_BY, as_author, is_by_machine
from fairseq_captrans.formats.caption import EMPTY, CaptionRow, ReadingNotes
from fairseq_captrans.formats.headers import (
    chosen_columns,
    heads_ids,
    heads_languages,
    heads_splits,
    is_meant_for,
    list_columns,
    photo_header_rank,
    text_columns,
)
from fairseq_captrans.formats.lines import first_characters, first_lines, read_lines, read_text
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.names import is_photo_name

LINES_SUFFIXES = (".jsonl", ".ndjson")
ENTRIES_LOOKED_AT = 1000
_DERIVED = re.compile("thumb|preview|mask", re.IGNORECASE)  # keys of other pictures than the photo

Entry = tuple[int | None, dict[str, Any]]  # with its line


def read_caption_json(file: SourceFile, language: str, notes: ReadingNotes) -> Iterator[CaptionRow]:
    if file.suffix not in LINES_SUFFIXES or first_characters(file).startswith("["):
        try:
            return _from_document(file, _parse(file, read_text(file), 1), language, notes)
        except _MoreThanOneValue:
            pass
    lines = ((number, line) for number, line in enumerate(read_lines(file), 1) if line.strip())
    records = ((number, _parse(file, line, number, whole=False)) for number, line in lines)
    return _from_records(file, records, language, notes)


def find_line(file: SourceFile, photo: str) -> int | None:
    """The first line of a JSON document that names `photo`. The parser does not tell, and only errors need it."""
    if file.path.is_dir():
        return None
    text, name = read_text(file), photo.rpartition("/")[2]
    spellings = (json.dumps(name), json.dumps(name)[1:], json.dumps(name, ensure_ascii=False)[1:], name)
    return next((text.count("\n", 0, at) + 1 for spelling in spellings if (at := text.find(spelling)) >= 0), None)


class _MoreThanOneValue(Exception):
    pass


def _parse(file: SourceFile, text: str, first_line: int, *, whole: bool = True) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        if whole and error.msg == "Extra data" and error.lineno > 1 and first_lines(file, 1)[0].rstrip().endswith("}"):
            raise _MoreThanOneValue from None
        problem = f"this is not valid JSON ({error.msg})"
        raise file.error(problem, "Correct it there.", first_line + error.lineno - 1) from error
    except (RecursionError, ValueError) as error:
        problem = "this JSON is nested too deeply, or holds an endless number"
        raise file.error(problem, "Save it as a flat list of photos and captions.", first_line) from error


def _from_document(file: SourceFile, document: Any, language: str, notes: ReadingNotes) -> Iterator[CaptionRow]:
    if isinstance(document, dict) and ("annotations" in document or "images" in document) and not _is_task(document):
        try:
            captions = list(
                _coco(file, document, language) if "annotations" in document else _karpathy(file, document["images"])
            )
        except (KeyError, TypeError, AttributeError) as error:
            remedy = 'COCO\'s needs "images" and "annotations" with captions; Karpathy\'s, "images" with "sentences".'
            raise file.error(f"this is not a caption file ({type(error).__name__}: {error})", remedy) from error
        return iter(captions)
    if isinstance(document, dict) and _is_keyed_by_photo(document):
        document = [record for key, value in _with_repeated_keys(file) for record in _records_under(key, value)]
    records = document if isinstance(document, list) else [document]
    return _from_records(file, ((None, record) for record in records), language, notes)


def _is_keyed_by_photo(document: dict[str, Any]) -> bool:
    """By its name or its id. Otherwise the document is one record."""
    if "image/key" in document:
        return False
    if all(map(_is_list_of_texts, document.values())) and all(photo_header_rank(key) is None for key in document):
        return True
    return all(is_photo_name(key) or key.isdecimal() or isinstance(value, dict) for key, value in document.items())


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(text, str) for text in value)


def _with_repeated_keys(file: SourceFile) -> list[tuple[str, Any]]:
    """The document's keys and values. Of a photo that is named twice, a dictionary would keep only the last."""
    outermost: list[tuple[str, Any]] = []

    def keep(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        outermost[:] = pairs  # it is the last to be closed
        return dict(pairs)

    json.loads(read_text(file), strict=False, object_pairs_hook=keep)
    return outermost


def _records_under(key: str, value: Any) -> list[dict[str, Any]]:
    photo = {"file_name" if is_photo_name(key) else "image_id": key}
    values = value if isinstance(value, list) and value else [value]
    return [photo | (own if isinstance(own, dict) else {"caption": own}) for own in values]


def _coco(file: SourceFile, document: dict[str, Any], language: str) -> Iterator[CaptionRow]:
    names: dict[str, str] = {}
    for image in document.get("images", ()):
        photo_id, name = _as_name(image["id"]), str(image.get("file_name") or image["id"])
        if names.setdefault(photo_id, name) != name:
            problem = f"{names[photo_id]!r} and {name!r} both have the id {photo_id}"
            raise file.error(problem, "Give each photo its own id.", find_line(file, name))
    for annotation in document["annotations"]:
        photo_id = _as_name(annotation["image_id"])
        if names and photo_id not in names:
            problem = f'an annotation has the image_id {photo_id}, which is not among the "images"'
            raise file.error(problem, "Correct or remove the annotation.", find_line(file, photo_id))
        for key in file.columns.get(language, ["caption"]):
            for text in _texts(file, annotation[key], None):
                by_machine = is_by_machine(text, str(annotation.get(WRITTEN_BY)))
                yield CaptionRow(names.get(photo_id, photo_id), text, None, photo_id, by_machine=by_machine)


def _karpathy(file: SourceFile, images: list[dict[str, Any]]) -> Iterator[CaptionRow]:
    for image in images:
        name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
        photo_id = image.get("cocoid", image.get("imgid"))
        for sentence in image["sentences"]:
            for text in _texts(file, sentence.get("raw") or " ".join(sentence["tokens"]), None):
                yield CaptionRow(name, text, None, None if photo_id is None else _as_name(photo_id), image.get("split"))


def _from_records(
    file: SourceFile, records: Iterable[tuple[int | None, Any]], language: str, notes: ReadingNotes
) -> Iterator[CaptionRow]:
    entries: Iterator[Entry] = (_checked(file, line, record) for line, record in records)
    entries = ((line, _flat_task(file, record, line) if _is_task(record) else record) for line, record in entries)
    top = list(islice(entries, ENTRIES_LOOKED_AT))
    if top and "image/key" in top[0][1]:
        return _crossmodal(file, chain(top, entries), language, notes)
    return _by_keys(file, top, entries, language, notes) if top else iter(())


def _is_task(record: dict[str, Any]) -> bool:
    has_parts = isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)
    return has_parts and all(photo_header_rank(key) is None for key in record)


def _flat_task(file: SourceFile, task: dict[str, Any], line: int | None) -> dict[str, Any]:
    """A task of Label Studio's full export: its photo, and what was typed into each text area."""
    typed: dict[str, list[str]] = {}
    try:
        for annotation in task["annotations"]:
            for result in () if annotation.get("was_cancelled") else annotation["result"]:
                if result.get("type", "textarea") == "textarea":
                    typed.setdefault(str(result.get("from_name") or "caption"), []).extend(
                        _texts(file, result["value"], line)
                    )
    except (KeyError, TypeError, AttributeError) as error:
        raise file.error(f"this is not a task of Label Studio: {str(task)[:60]}", "Export it again.", line) from error
    # Text that came with the task, such as a draft to correct, must not pass for the annotator's.
    chosen = set(chain(*file.columns.values()))
    given = {key: value for key, value in task["data"].items() if key in chosen or _is_photo(value)}
    return given | typed


def _is_photo(value: Any) -> bool:
    return isinstance(value, str) and is_photo_name(value)


def _checked(file: SourceFile, line: int | None, record: Any) -> Entry:
    if not isinstance(record, dict):
        remedy = 'Write each as {"image": "a.jpg", "caption": "..."}.'
        raise file.error(f"this entry is not a photo with a caption: {str(record)[:60]}", remedy, line)
    return line, record


def _crossmodal(file: SourceFile, entries: Iterable[Entry], language: str, notes: ReadingNotes) -> Iterator[CaptionRow]:
    """A photo may lack a language."""
    for line, record in entries:
        own = record.get(language) or record.get(base_language(language)) or {}
        texts = _texts(file, own.get("caption", []) if isinstance(own, dict) else own, line)
        if not texts:
            notes.dropped[f"no caption in {language!r}"] += 1
        yield from (CaptionRow(_photo(file, record, "image/key", line), text, line) for text in texts)


def _by_keys(
    file: SourceFile, top: list[Entry], rest: Iterable[Entry], language: str, notes: ReadingNotes
) -> Iterator[CaptionRow]:
    """The keys are chosen once, so that an entry without its caption cannot give some other text instead."""
    keys = list({key: None for _, record in top for key in record})
    photo_key, text_keys = _choose_keys(file, keys, top, language, notes)
    notes.text_names_language = is_meant_for(file, text_keys[0], language)
    split_keys, language_keys = (
        [key for key in keys if heads(key) and key not in text_keys] for heads in (heads_splits, heads_languages)
    )
    for line, record in chain(top, rest):
        photo_id = _as_name(record["image_id"]) if "image_id" in record else None
        split = next((str(record.get(key) or "") for key in split_keys), None)
        said = tuple(str(record.get(key) or "") for key in language_keys)
        texts = [(key, text) for key in text_keys for text in _texts(file, record.get(key), line)]
        if not texts:
            notes.dropped[EMPTY] += 1
        for key, text in texts:
            photo, by_machine = (
                _photo(file, record, photo_key, line),
                is_by_machine(text, str(record.get(WRITTEN_BY)), key),
            )
            teacher = None if key == "pivot" else as_author(record.get(TEACHER))  # a translator was given the pivot
            yield CaptionRow(photo, text, line, photo_id, split, by_machine=by_machine, language=said, teacher=teacher)


def _photo(file: SourceFile, record: dict[str, Any], key: str, line: int | None) -> str:
    if not isinstance(record.get(key), str | int | float) or record[key] == "":
        raise file.error(f"this entry names no photo: {str(record)[:60]}", f"Fill in its {key!r}.", line)
    return _as_name(record[key])


def _choose_keys(
    file: SourceFile, keys: list[str], top: list[Entry], language: str, notes: ReadingNotes
) -> tuple[str, list[str]]:
    line, values = top[0][0], [[record.get(key) for _, record in top] for key in keys]
    ranked = sorted((rank, index) for index, key in enumerate(keys) if (rank := photo_header_rank(key)) is not None)
    photos = chosen_columns(file, "image", keys, line) or [index for _, index in ranked]
    if not photos or (
        "image" not in file.columns and heads_ids(keys[photos[0]]) and not _is_photo(values[photos[0]][0])
    ):
        # A file's name under any key says more than an id does. An address says less.
        named = [i for i, own in enumerate(values) if _is_photo(own[0]) and not _DERIVED.search(keys[i])]
        photos = [i for i in named if not (photos and "://" in str(values[i][0]))] + photos
    worded = {
        index: [str(value or "") for value in own]
        for index, own in enumerate(values)
        if index not in photos and _may_be_text(next(filter(None, own), None))
    }
    texts = chosen_columns(file, language, keys, line)
    if not texts:
        texts, guessed = text_columns(file, keys, worded, language)
        if guessed and photos and texts:
            notes.guessed_columns |= {"image": keys[photos[0]], language: keys[texts[0]]}
    if not photos or not texts:
        raise file.error(
            f"it is not clear which key of this entry holds {f'the {language!r} caption' if photos else 'the photo'}",
            f'Say so in corpus.toml: columns = {{ image = "a key", {language} = "a key" }}. {list_columns(keys)}',
            line,
        )
    return keys[photos[0]], [keys[index] for index in texts]


def _may_be_text(value: Any) -> bool:
    return isinstance(value, str | list | None) or (isinstance(value, dict) and isinstance(value.get("text"), list))


def unwrapped(value: Any) -> list[Any]:
    """Label Studio writes a text area's several texts as {"text": [...]}, and lists those of several areas."""

    def listed(own: Any) -> list[Any]:
        return own if isinstance(own, list) else [own]

    areas = (listed(area["text"]) if isinstance(area, dict) and "text" in area else [area] for area in listed(value))
    return list(chain.from_iterable(areas))


def _texts(file: SourceFile, value: Any, line: int | None) -> list[str]:
    texts = ["" if text is None else text for text in unwrapped(value)]
    if not all(isinstance(text, str) for text in texts):
        raise file.error(f"this caption is not text: {str(value)[:60]}", "Put it in quotation marks.", line)
    # A tool that cut an emoji in half leaves an escape that no file can hold.
    return [text if text.isascii() else text.encode(errors="ignore").decode() for text in texts]


def _as_name(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
