"""Checking that the files of `DATA` are whole, from their headers and sizes, and the manifest's counts of rows."""

from __future__ import annotations

import json
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np

from fairseq_captrans.stored.damage import damaged, remedy_in
from fairseq_captrans.stored.manifest import DataTable, Manifest, codes_file, dictionary_file, read_references
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.store import FeatureStore

# fairseq's .idx: this header, then each sentence's length in tokens (4 bytes), then each one's place in the .bin (8).
_INDEX_HEADER = struct.Struct("<9sQBQ")  # a mark, a version, the code of the tokens' type, the number of sentences
_INDEX_MARK = b"MMIDIDX\0\0"
_TOKEN_BYTES = {4: 4, 5: 8, 8: 2, 9: 4}  # by that code
_SPECIAL_TOKENS = 4  # which a dictionary's file does not list


def check_data(folder: Path, manifest: Manifest) -> None:
    """All of it, so that hours of training do not end at a file that only the last stage reads."""
    for language in (manifest.pivot, *manifest.targets):
        whole_dictionary(folder, language)
        if codes_file(language) in manifest.files:
            _whole_lines(folder / codes_file(language))
    for name in manifest.stores:
        open_store(folder / name)
    for table in manifest.all_tables():
        for language in table.languages:
            whole_text(folder, table, language)
        for name in {table.photos_file, table.likeness_file}.intersection(manifest.files):
            read_column(folder / name, table)
        if table.references_file in manifest.files:
            present(folder / table.references_file)
            read_references(folder, table)


def present(path: Path) -> Path:
    if not path.is_file():
        raise UserError("this file is missing", remedy_in(path.parent), path)
    return path


def whole_dictionary(folder: Path, language: str) -> Path:
    path = folder / dictionary_file(language)
    size = _whole_lines(path) + _SPECIAL_TOKENS
    # Runs and bundles have no summary: their weights know their dictionaries. One that --from extended is longer.
    with suppress(OSError, ValueError, KeyError, TypeError):
        if size < (written := json.loads((folder / "summary.json").read_bytes())["vocabulary"][language]):
            raise damaged(path, f"it has {size:,} of its {written:,} tokens")
    return path


def whole_text(folder: Path, table: DataTable, language: str) -> Path:
    """The prefix of an .idx and a .bin."""
    prefix = folder / table.text_prefix(language)
    index, tokens = (present(Path(f"{prefix}.{suffix}")) for suffix in ("idx", "bin"))
    with index.open("rb") as file:
        mark, _, code, count = _INDEX_HEADER.unpack(file.read(_INDEX_HEADER.size).ljust(_INDEX_HEADER.size, b"\0"))
        if mark != _INDEX_MARK or code not in _TOKEN_BYTES or count < table.first_row + table.rows:
            raise damaged(index, "it is not the index that the manifest describes")
        _check_size(index, _INDEX_HEADER.size + 12 * count)
        _check_size(tokens, int(np.fromfile(file, np.int32, count).sum(dtype=np.int64)) * _TOKEN_BYTES[code])
    return prefix


def read_column(path: Path, table: DataTable) -> np.ndarray:
    """A .npy with a number for each row."""
    present(path)
    try:
        column = np.load(path)
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise damaged(path, "it is cut short, or is no array") from error
    if np.shape(column) != (table.rows,):
        raise damaged(path, f"it does not have the {table.rows:,} rows that the manifest counts")
    return column


def open_store(path: Path) -> FeatureStore:
    try:
        return FeatureStore(path)
    except UserError as error:
        if error.__cause__ is None and path.is_file():  # whole, but of a newer release or not ours
            raise
        raise UserError(error.problem, remedy_in(path.parent), path) from error


def _whole_lines(path: Path) -> int:
    content = present(path).read_bytes()
    if content and not content.endswith(b"\n"):
        raise damaged(path, "it ends in the middle of a line")
    return content.count(b"\n")


def _check_size(path: Path, expected: int) -> None:
    if (size := path.stat().st_size) != expected:
        raise damaged(path, f"it has {size:,} bytes, not {expected:,}")
