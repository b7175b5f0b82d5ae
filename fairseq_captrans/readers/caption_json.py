"""Captions in JSON: COCO, Karpathy, AI Challenger, Crossmodal-3600, Hugging Face, and plain lists of records."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from fairseq_captrans.readers.caption import Caption
from fairseq_captrans.readers.headers import chosen_columns, list_columns, photo_header_rank, text_columns
from fairseq_captrans.readers.lines import first_characters, first_lines, read_lines, read_text
from fairseq_captrans.readers.source_file import SourceFile
from fairseq_captrans.text.words import base_language
from fairseq_captrans.vision.names import is_photo_name

LINES_SUFFIXES = (".jsonl", ".ndjson")


def read_caption_json(file: SourceFile, language: str) -> Iterator[Caption]:
    if file.suffix not in LINES_SUFFIXES or first_characters(file).startswith("["):
        try:
            return _from_document(file, _parse(file, read_text(file), 1), language)
        except _MoreThanOneValue:
            pass
    lines = ((number, line) for number, line in enumerate(read_lines(file), 1) if line.strip())
    return _from_records(file, ((number, _parse(file, line, number, whole=False)) for number, line in lines), language)


def find_line(file: SourceFile, photo: str) -> int | None:
    """The first line of a JSON document that names `photo`. The parser does not tell, and only errors need it."""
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


def _from_document(file: SourceFile, document: Any, language: str) -> Iterator[Caption]:
    if isinstance(document, dict) and ("annotations" in document or "images" in document):
        try:
            captions = list(_coco(file, document) if "annotations" in document else _karpathy(file, document["images"]))
        except (KeyError, TypeError, AttributeError) as error:
            remedy = 'COCO\'s needs "images" and "annotations" with captions; Karpathy\'s, "images" with "sentences".'
            raise file.error(f"this is not a caption file ({type(error).__name__}: {error})", remedy) from error
        return iter(captions)
    if isinstance(document, dict) and document and all(map(is_photo_name, document)):
        return (Caption(photo, text, None) for photo, value in document.items() for text in _texts(file, value, None))
    records = document if isinstance(document, list) else [document]
    return _from_records(file, ((None, record) for record in records), language)


def _coco(file: SourceFile, document: dict[str, Any]) -> Iterator[Caption]:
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
        for text in _texts(file, annotation["caption"], None):
            yield Caption(names.get(photo_id, photo_id), text, None, photo_id)


def _karpathy(file: SourceFile, images: list[dict[str, Any]]) -> Iterator[Caption]:
    present = {image.get("split", "") for image in images}
    wanted = set(file.splits or (file.usual_splits if len(present) > 1 else ()) or present)
    if (file.splits and not wanted <= present) or (images and not wanted & present):
        remedy = f'Choose among {", ".join(sorted(present))}: in corpus.toml, split = "{min(present)}".'
        raise file.error(f"there is no split {min(wanted - present)!r}", remedy)
    for image in images:
        if image.get("split", "") in wanted:
            name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
            photo_id = image.get("cocoid", image.get("imgid"))
            for sentence in image["sentences"]:
                for text in _texts(file, sentence.get("raw") or " ".join(sentence["tokens"]), None):
                    yield Caption(name, text, None, None if photo_id is None else _as_name(photo_id))


def _from_records(file: SourceFile, records: Iterable[tuple[int | None, Any]], language: str) -> Iterator[Caption]:
    keys_by_shape: dict[tuple[str, ...], tuple[str, list[str]]] = {}
    for line, record in records:
        if not isinstance(record, dict):
            remedy = 'Write each as {"image": "a.jpg", "caption": "..."}.'
            raise file.error(f"this entry is not a photo with a caption: {str(record)[:60]}", remedy, line)
        if "image/key" in record:  # Crossmodal-3600, where a photo may lack a language
            photo, entry = record["image/key"], record.get(language) or record.get(base_language(language)) or {}
            values = [entry.get("caption", []) if isinstance(entry, dict) else entry]
        else:
            if tuple(record) not in keys_by_shape:
                keys_by_shape[tuple(record)] = _choose_keys(file, record, language, line)
            photo_key, text_keys = keys_by_shape[tuple(record)]
            photo, values = record[photo_key], [record[key] for key in text_keys]
        if not isinstance(photo, str | int | float) or photo == "":
            raise file.error(f"this entry names no photo: {str(record)[:60]}", "Fill in its photo.", line)
        photo_id = _as_name(record["image_id"]) if "image_id" in record else None
        yield from (Caption(_as_name(photo), text, line, photo_id) for v in values for text in _texts(file, v, line))


def _choose_keys(file: SourceFile, record: dict[str, Any], language: str, line: int | None) -> tuple[str, list[str]]:
    keys = list(record)
    ranked = sorted((rank, index) for index, key in enumerate(keys) if (rank := photo_header_rank(key)) is not None)
    photos = chosen_columns(file, "image", keys, line) or [index for _, index in ranked]
    worded = [i for i, key in enumerate(keys) if i not in photos and isinstance(record[key], str | list | None)]
    texts = chosen_columns(file, language, keys, line) or text_columns(keys, worded, language)
    if not photos or not texts:
        raise file.error(
            f"it is not clear which key of this entry holds {f'the {language!r} caption' if photos else 'the photo'}",
            f'Say so in corpus.toml: columns = {{ image = "a key", {language} = "a key" }}. {list_columns(keys)}',
            line,
        )
    return keys[photos[0]], [keys[index] for index in texts]


def _texts(file: SourceFile, value: Any, line: int | None) -> list[str]:
    texts = ["" if text is None else text for text in (value if isinstance(value, list) else [value])]
    if not all(isinstance(text, str) for text in texts):
        raise file.error(f"this caption is not text: {str(value)[:60]}", "Put it in quotation marks.", line)
    # A tool that cut an emoji in half leaves an escape that no file can hold.
    return [text if text.isascii() else text.encode(errors="ignore").decode() for text in texts]


def _as_name(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
