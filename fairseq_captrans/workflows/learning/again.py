"""Which `captrans learn` takes in the file of `captrans review`, and in which folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_captrans.corpus.config import Corpus, read_corpus
from fairseq_captrans.corpus.rows import sources
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.inference.loading import model_encoder
from fairseq_captrans.stored.onnx_folder import is_onnx_folder
from fairseq_captrans.stored.run_folder import read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.workflows.learning.corpus_file import names_file
from fairseq_captrans.workflows.learning.corrections import copy_reviewed, reviewed_copy
from fairseq_captrans.workflows.learning.project import CORPUS, is_project, last_bundle_put_away

if TYPE_CHECKING:
    from fairseq_captrans.evaluation.before_and_after import BeforeAndAfter

_PEOPLES_KINDS = ("triplets", "captions", "valid", "test")


class Again:
    """It goes on in the folder of `learn` that holds the file or the model, if that is for these photos."""

    def __init__(self, file: Path, photos: Path, language: str, model: Path | None) -> None:
        self._file, self._photos, self._language = file.absolute(), photos.absolute(), language
        near = [self._file.parent, *([model.resolve().parent] if model else [])]
        self.folder = next(filter(self._fits, near), self._file.with_name(f"{file.stem}-model"))
        self.bundle = self.folder / "bundle"
        self._given = model
        self.was_given_another_model = model is not None and not self._is_ours(model)
        self._known_bundle = self._identify_bundle()

    def first_model(self) -> Path | None:
        """The one that was given, or else this folder's. A training that was stopped has put that one away."""
        if self._given and (self._given.exists() or self.was_given_another_model):
            return self._given
        return self.bundle if self.bundle.exists() else last_bundle_put_away(self.folder) or self._given

    def earlier_captions(self) -> Iterator[tuple[str, str]]:
        """The photo and the text of each that people wrote in the folder's other files."""
        if not self._fits(self.folder):
            return
        ours = {self._file.resolve(), reviewed_copy(self._file, self.folder).resolve()}
        for section in read_corpus(self.folder / CORPUS).sections:
            for source in sources(section) if section.kind in _PEOPLES_KINDS else ():
                if source.languages[-1] == self._language and source.files[-1].path.resolve() not in ours:
                    rows = (row for row in source.rows() if not row.by_machine and row.texts[-1].strip())
                    yield from ((str(row.photo), row.texts[-1].strip()) for row in rows)

    def command(self, options: Sequence[str]) -> list[str]:
        """The arguments of `learn`, once its files are in place. The user's `options` come last, and so prevail."""
        corpus = read_corpus(self.folder / CORPUS) if is_project(self.folder) else None
        if corpus and not self._fits(self.folder):
            remedy = "Move it away, or give -o another file."
            raise UserError(
                "this folder of `captrans learn` is for other photos, or another language", remedy, self.folder
            )
        captions = self._file
        if not corpus or not names_file(corpus, self._file):
            captions = copy_reviewed(self._file, self.folder, self._language)
        photos, repeated = self._photos, []
        if corpus:
            captions = next((file.path for file in self._peoples_files(corpus)), captions)
            photos, repeated = corpus.photos[0], self._options_of(corpus)
        start = self._start(self._given, options)
        head = [_from_here(captions), _from_here(photos), "--lang", self._language, "-o", _from_here(self.folder)]
        return [*head, *repeated, *start, *options]

    def compare(self, model: Path | None) -> tuple[Path | None, BeforeAndAfter]:
        """The new model with `model`, which was in use when `learn` began. Also returns where that one is now."""
        from fairseq_captrans.evaluation.before_and_after import before_and_after

        before, self._known_bundle = self._known_bundle, self._identify_bundle()
        if model is None or self._is_ours(model):
            if before == self._known_bundle:
                same = "No caption has changed since the last training, so the model is the same."
                return None, replace(before_and_after(None, self.folder / "run"), reading=same)
            model = last_bundle_put_away(self.folder)
        return model, before_and_after(model, self.folder / "run")

    def _identify_bundle(self) -> int | None:
        return self.bundle.stat().st_ino if self.bundle.exists() else None

    def _fits(self, folder: Path) -> bool:
        if not is_project(folder):
            return False
        corpus, photos = read_corpus(folder / CORPUS), self._photos.resolve()
        return corpus.target == self._language and any(photos.is_relative_to(own.resolve()) for own in corpus.photos)

    def _is_ours(self, model: Path) -> bool:
        return model.resolve().parent == self.folder.resolve()

    def _peoples_files(self, corpus: Corpus) -> Iterator[SourceFile]:
        for section in corpus.sections:
            yield from section.texts.get(self._language, ()) if section.kind in _PEOPLES_KINDS else ()

    def _options_of(self, corpus: Corpus) -> list[str]:
        teachers, record = corpus.teachers, read_run_record(self.folder / "run")
        settings = record.settings if record else {}
        values = {
            "encoder": corpus.encoder,
            "describer": corpus.locate_teacher(teachers.describer),
            "translator": corpus.locate_teacher(teachers.translator),
            "url": teachers.url,
            **{name.replace("_", "-"): settings.get(name) for name in ("preset", "method", "seed", "max_epoch")},
        }
        return [f"--{name}={value}" for name, value in values.items() if value is not None]

    def _start(self, model: Path | None, options: Sequence[str]) -> list[str]:
        """A model from elsewhere knows what these few captions cannot teach, so training starts from it."""
        from fairseq_captrans.teachers.own_translator import is_own_model

        if model and self.was_given_another_model and is_own_model(model) and not is_onnx_folder(model):
            return [f"--from={model.absolute()}", f"--encoder={model_encoder(model)}"]
        record = read_run_record(self.folder / "run")
        if record and record.started_from and not any(word.partition("=")[0] == "--from" for word in options):
            remedy = "Give that one to `captrans review` as --model, or end the command with -- --from MODEL."
            raise UserError("the last model here started from another", remedy, self.folder)
        if model and is_onnx_folder(model) and not is_project(self.folder):  # it cannot be trained further
            return [f"--encoder={model_encoder(model)}"]
        return []


def _from_here(path: Path) -> str:
    """An absolute path would be written into corpus.toml as it is, and the folders could no longer move together."""
    return os.path.join(os.curdir, os.path.relpath(path.resolve()))
