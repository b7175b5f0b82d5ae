"""The training pairs in a folder that was made for fairseq, as the lines of tokens that they were made from."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from fairseq_captrans.formats.lines import read_aligned, read_text
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.support.errors import UserError

_AGAIN = "Run fairseq-preprocess again, into an empty folder."
_DAMAGE = (AssertionError, KeyError, OSError, RuntimeError, ValueError, struct.error)  # fairseq has no type for it


def read_data_bin(folder: SourceFile, languages: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for prefixes in _shards(folder.path, languages):
        if all(map(Path.is_file, prefixes)):  # the text of a prepare-*.sh script, or of --dataset-impl raw
            yield from (lines for _, lines in read_aligned([replace(folder, path=path) for path in prefixes]))
            continue
        datasets = [_open_binary(prefix) for prefix in prefixes]
        if len(datasets[0]) != len(datasets[1]):
            raise UserError(
                f"this has {len(datasets[0]):,} sentences, but {prefixes[1].name} has {len(datasets[1]):,}",
                "fairseq-preprocess also ends a line at a carriage return. Remove those and run it again, "
                "or give the raw text files here.",
                prefixes[0],
            )
        yield from zip(*map(_lines, datasets, prefixes, languages), strict=True)


def has_language(folder: Path, language: str) -> bool:
    return any(path.name.removesuffix(".idx").endswith(f".{language}") for path in folder.glob("train*"))


def _shards(folder: Path, languages: tuple[str, ...]) -> Iterator[list[Path]]:
    """train, train1, train2 and so on, each in either direction, as fairseq's `translation` task finds them."""
    pair, reverse = "-".join(languages), "-".join(reversed(languages))
    for number in count():
        split = f"train{number or ''}"
        for stem in (f"{split}.{pair}", f"{split}.{reverse}", split):
            prefixes = [folder / f"{stem}.{code}" for code in languages]
            if any(prefix.is_file() or Path(f"{prefix}.idx").is_file() for prefix in prefixes):
                yield prefixes
                break
        else:
            if number:
                return
            there = ", ".join(sorted(path.name for path in folder.glob("train*"))[:6]) or "none"
            remedy = (
                f"Give the --destdir of fairseq-preprocess, or the folder of its input. Training files here: {there}."
            )
            raise UserError(f"there is no train.{pair}, train.{reverse} or train.{languages[0]} here", remedy, folder)


def _open_binary(prefix: Path) -> Any:
    from fairseq.data import indexed_dataset

    for path in (Path(f"{prefix}.idx"), Path(f"{prefix}.bin")):
        if not path.is_file() or not path.stat().st_size:
            raise UserError("this file is missing or empty", _AGAIN, path)
    try:
        kind = indexed_dataset.infer_dataset_impl(str(prefix))
        if kind is None:
            raise ValueError("it is in none of fairseq's formats")
        # "cached" is the format of "lazy", but answers only for rows that were announced.
        return indexed_dataset.make_dataset(str(prefix), "lazy" if kind == "cached" else kind, fix_lua_indexing=True)
    except _DAMAGE as error:
        raise UserError(f"this file is damaged ({error})", _AGAIN, f"{prefix}.idx") from error


def _lines(dataset: Any, prefix: Path, language: str) -> Iterator[str]:
    dictionary = prefix.with_name(f"dict.{language}.txt")
    symbols = _symbols(dictionary)
    for row in range(len(dataset)):
        try:
            *ids, last = dataset[row].tolist()
            if last != EOS:
                raise ValueError("it has no end")
        except _DAMAGE as error:
            raise UserError(f"sentence {row + 1:,} is damaged ({error})", _AGAIN, f"{prefix}.bin") from error
        if max(ids, default=0) >= len(symbols):
            problem = f"sentence {row + 1:,} of {prefix.name}.bin has a word that this dictionary lacks"
            raise UserError(problem, "Put back the dictionary that the data was made with.", dictionary)
        yield " ".join([symbols[index] for index in ids])


def read_dictionary(path: Path) -> Any:
    from fairseq.data import Dictionary

    try:
        return Dictionary.load(io.StringIO(read_text(SourceFile(path))))
    except _DAMAGE as error:
        raise UserError(f"this is not a fairseq dictionary ({error})", _AGAIN, path) from error


def _symbols(dictionary: Path) -> list[str]:
    """Without the fillers that round its size up: no sentence has one, unless the dictionary is another's."""
    symbols: list[str] = read_dictionary(dictionary).symbols
    while symbols[-1].startswith("madeupword"):
        symbols.pop()
    return symbols
