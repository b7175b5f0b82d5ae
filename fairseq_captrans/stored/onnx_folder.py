"""What an ONNX folder holds, and under which names. `docs/onnx.md` describes the files."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from fairseq_captrans.stored.damage import remedy_in
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import read_record_as, write_record

FORMAT = "captrans-onnx"
VERSION = 1
RECORD, ENCODER, SEARCH, PROGRAM, CARD = "onnx.json", "encoder.onnx", "search.onnx", "caption.py", "README.md"
ENCODER_WEIGHTS = "encoder.weights"  # which `ENCODER` names, if it has any

Resample = Literal["bicubic", "bilinear", "box"]  # Pillow's filters


@dataclass(frozen=True)
class Spelling:
    """How tokens become a caption: join them with spaces, and apply each rule in turn."""

    language: str
    tokens: list[str]  # the special ones are empty
    rules: list[tuple[str, str]]  # a regular expression, and what replaces each of its matches

    def text(self, ids: list[int]) -> str:
        text = " ".join(self.tokens[index] for index in ids)
        for pattern, replacement in self.rules:
            text = re.sub(pattern, replacement, text)
        return text


@dataclass(frozen=True, kw_only=True)
class Options:
    """The inputs of the search, beside the features. They mean what those of `Search` mean."""

    beam_size: int
    min_length: int
    max_length: int
    length_penalty: float
    ban_repeats: bool
    ban_unfinished: bool


@dataclass(frozen=True, kw_only=True)
class OnnxFolder:
    encoder: str
    feature_shape: tuple[int, int]
    photo_size: tuple[int, int]  # the width and the height
    least_side: int  # down to which a JPEG is shrunk while it is decoded
    resample: Resample
    search: Options  # the model's own
    knows_endings: bool  # without which `ban_unfinished` cannot work
    caption: Spelling
    pivot: Spelling | None
    digests: dict[str, str]  # of the card and the program, to tell whether someone has edited them

    def write(self, folder: Path) -> None:
        write_record(folder / RECORD, FORMAT, VERSION, asdict(self))


def is_onnx_folder(folder: Path) -> bool:
    return (folder / RECORD).is_file() or (folder / SEARCH).is_file()


def refuse(folder: Path) -> None:
    """Where the model itself is needed."""
    if is_onnx_folder(folder):
        raise UserError("an ONNX folder can only caption", "Give the run that it was made of, or a bundle.", folder)


def read_onnx_folder(folder: Path) -> OnnxFolder:
    for name in (RECORD, ENCODER, SEARCH):
        if not (folder / name).is_file():
            raise UserError(f"this ONNX folder lacks its {name}", "Copy the whole folder again.", folder)
    return read_record_as(OnnxFolder, folder / RECORD, FORMAT, VERSION, remedy_in(folder))
