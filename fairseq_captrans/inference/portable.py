"""The model of an ONNX folder. Its search is in its graph, so nothing here needs torch or fairseq."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.formats.results import Candidate, Caption
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.stored.damage import damaged
from fairseq_captrans.stored.onnx_folder import ENCODER, SEARCH, OnnxFolder, Options, read_onnx_folder
from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.vision.encoder_names import has_int8
from fairseq_captrans.vision.regions import Regions
from fairseq_captrans.vision.runtime import open_session, thread_count

_USE_THE_RUN = "Leave that out, or use the run or a bundle of it."


class PortableModel:
    """Offers `Captioner` what a `TrainedModel` does."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.record = folder, read_onnx_folder(folder)
        self.language, self.feature_encoder = self.record.caption.language, self.record.encoder
        self.languages = [self.language]
        self.pivot_language = self.record.pivot.language if self.record.pivot else ""
        self.feature_width = self.record.feature_shape[1]
        self._search = _open(folder / SEARCH)

    @property
    def writes_a_pivot(self) -> bool:
        return self.record.pivot is not None

    def load_encoder(self, precision: str = "auto") -> FolderEncoder:
        if precision not in ("auto", "int8") and has_int8(self.feature_encoder):
            raise UserError(f"the encoder of an ONNX folder is in int8, not {precision}", _USE_THE_RUN, self._folder)
        return FolderEncoder(self._folder, self.record)

    def describe(
        self, features: Sequence[np.ndarray], search: Search = DEFAULT_SEARCH, *, attention: bool = False
    ) -> list[Caption]:
        if attention:
            raise UserError("an ONNX folder does not tell where it looked", _USE_THE_RUN, self._folder)
        if search.ban_unfinished and not self.record.knows_endings:
            remedy = "Leave --ban-unfinished out, or train again: a model learns them from its data."
            raise UserError("this model does not know which words cannot end a caption", remedy)
        if wrong := {photo.shape for photo in features} - {self.record.feature_shape}:
            problem = f"this ONNX folder reads features of shape {self.record.feature_shape}, not {wrong.pop()}"
            raise UserError(problem, "Give the photo itself.", self._folder)
        options = search.with_defaults(**asdict(self.record.search))
        if lacking := lacking_options(options):
            raise UserError(f"the search of an ONNX folder has no {lacking[0]}", _USE_THE_RUN, self._folder)
        inputs = {field.name: np.array(getattr(options, field.name), str(field.type)) for field in fields(Options)}
        with ThreadPoolExecutor(thread_count()) as pool:
            return list(pool.map(partial(self._caption, inputs), features))

    def _caption(self, options: dict[str, np.ndarray], features: np.ndarray) -> Caption:
        tokens, scores, pivot = (part.tolist() for part in self._search.run(None, {"features": features} | options))
        found: dict[str, float] = {}  # other subwords may spell the same caption
        for ids, score in zip(tokens, scores, strict=True):
            found.setdefault(self.record.caption.text(ids), score)
        n_best = tuple(Candidate(*item) for item in found.items())
        pivot_text = self.record.pivot.text(pivot) if self.record.pivot else None
        log_probability = scores[0] * (tokens[0].index(EOS) + 1) ** float(options["length_penalty"])
        return Caption(n_best[0].caption, pivot_text, scores[0], n_best, log_probability=log_probability)


def lacking_options(search: Search) -> list[str]:
    """Those that `search` sets and the graph does not have."""
    others = {field.name for field in fields(Search)} - {field.name for field in fields(Options)} - {"language"}
    return sorted(name for name in others if getattr(search, name) != getattr(DEFAULT_SEARCH, name))


class FolderEncoder:
    def __init__(self, folder: Path, record: OnnxFolder) -> None:
        self._session, self._record = _open(folder / ENCODER), record
        self.least_side = record.least_side

    def resize(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize(self._record.photo_size, Image.Resampling[self._record.resample.upper()]))

    def encode(self, pixels: Sequence[np.ndarray]) -> list[Regions]:
        with ThreadPoolExecutor(thread_count()) as pool:
            return list(pool.map(lambda photo: Regions(self._session.run(None, {"pixels": photo})[0]), pixels))


def _open(path: Path) -> Any:
    try:
        return open_session(path)
    except UserError:
        raise
    except Exception as error:  # onnxruntime's have no common class
        raise damaged(path, first_line(error)) from error
