"""A `DATA` folder, opened. A run or bundle has the same manifest and dictionaries, and opens as far as those go."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import numpy as np
from fairseq.data import Dictionary

from fairseq_captrans.data.examples import Examples, PhotoColumn, TextColumn
from fairseq_captrans.data.streams import Stream
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.stored.damage import damaged
from fairseq_captrans.stored.data_files import open_store, present, read_column, whole_dictionary, whole_text
from fairseq_captrans.stored.manifest import DataTable, end_token, header, read_manifest, read_references
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.text.sentences import as_sentence
from fairseq_captrans.vision.store import FeatureStore


class NoSuchSet(UserError):
    """The held-out set is missing, or lacks a language."""


class DataFolder:
    def __init__(self, path: Path, target: str | None = None) -> None:
        """Of several targets it shows one, by default the first."""
        self.path = path
        self.manifest = read_manifest(path, target)
        self.dictionaries = {role: self._dictionary(self.manifest.language(role)) for role in ("pivot", "target")}

    @cached_property
    def targets(self) -> dict[str, DataFolder]:
        """The folder as each target sees it, beginning with this one."""
        others = {code: DataFolder(self.path, code) for code in self.manifest.other_targets}
        return {self.manifest.target: self, **others}

    def end_of(self, role: str) -> int:
        """The token that ends this role's sentences in training."""
        is_marked = role == "target" and self.manifest.other_targets
        return self.dictionaries[role].index(end_token(self.manifest.target)) if is_marked else EOS

    def own_tokens(self, role: str) -> dict[str, int]:
        """Their ids, without those that the dictionary has for the other targets."""
        dictionary = self.dictionaries[role]
        if self.end_of(role) == EOS:
            return dictionary.indices
        return {token: index for token, index in dictionary.indices.items() if dictionary.count[index]}

    def ids_to_text(self, ids: list[int], role: str) -> str:
        return self.manifest.tokens_to_text([self.dictionaries[role][index] for index in ids if index != EOS], role)

    def ids_to_caption(self, ids: list[int], role: str) -> str:
        return self.as_caption(self.ids_to_text(ids, role), role)

    def as_caption(self, text: str, role: str) -> str:
        if self.manifest.text != "natural":
            return text
        return as_sentence(text, self.manifest.language(role), self.manifest.letters_of(role))

    def examples(
        self, table: DataTable, stream: Stream, *, split: str = "train", rows: np.ndarray | None = None
    ) -> Examples:
        text = {role: self.text(table, role) for role in {stream.reads, stream.writes} - {"photo"}}
        source = self.photos(table) if stream.reads_photos else text[stream.reads]
        pivot = self.text(table, "pivot") if stream.with_pivot else None
        return Examples(source, text[stream.writes], rows, split, pivot, self.end_of(stream.writes))

    def most_like_captions(self, table: DataTable, count: int) -> np.ndarray:
        return np.sort(np.argsort(-read_column(self.path / table.likeness_file, table), kind="stable")[:count])

    def held_out_table(self, split: str, stream: Stream) -> DataTable:
        tables = self.manifest.tables
        table = tables.get(stream.own_valid if split == "valid" and stream.own_valid in tables else split)
        needed = {self.manifest.language(stream.writes), *([self.manifest.pivot] if stream.reads == "pivot" else [])}
        if table is None or table.references_file not in self.manifest.files:
            known = ", ".join(self.manifest.held_out_sets()) or "none"
            remedy = f"Its sets are: {known}. To add one, give corpus.toml a [valid], a [test] or a [test.NAME]."
            whose = f" in {self.manifest.target!r}" * bool(self.manifest.other_targets)
            raise NoSuchSet(f"there is no held-out set {split!r}{whose}", remedy, self.path)
        if lacking := needed - set(table.languages):
            remedy = f"Add it to {header(split)}."
            raise NoSuchSet(f"the set {split!r} has no {lacking.pop()!r} text", remedy, self.path)
        return table

    def references(self, table: DataTable, role: str) -> list[list[str]]:
        present(self.path / table.references_file)
        return read_references(self.path, table)["references"][self.manifest.language(role)]

    def photos(self, table: DataTable) -> PhotoColumn:
        return PhotoColumn(self.stores, read_column(self.path / table.photos_file, table))

    def text(self, table: DataTable, role: str) -> TextColumn:
        return TextColumn(whole_text(self.path, table, self.manifest.language(role)), table.first_row, table.rows)

    @cached_property
    def stores(self) -> list[FeatureStore]:
        stores = [open_store(self.path / name) for name in self.manifest.stores]
        for store in stores:
            check_features(store.path, store.encoder, store.width, self.manifest.encoder, self.manifest.feature_width)
        return stores

    def _dictionary(self, language: str) -> Dictionary:
        path = whole_dictionary(self.path, language)
        try:
            return Dictionary.load(str(path))
        except Exception as error:  # fairseq raises the bare class for a wrong encoding
            raise damaged(path, "it is no fairseq dictionary") from error


def check_features(path: Path, encoder: str, width: int, wanted_encoder: str, wanted_width: int) -> None:
    if (encoder, width) != (wanted_encoder, wanted_width):
        raise UserError(
            f"these are {encoder} features of width {width}, but {wanted_encoder} features of width {wanted_width} "
            "are needed",
            f'Prepare the data again with encoder = "{wanted_encoder}".',
            path,
        )
