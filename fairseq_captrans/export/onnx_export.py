"""From a run or a bundle to an ONNX folder, which captions with onnxruntime, NumPy and Pillow alone."""

from __future__ import annotations

import shutil
from dataclasses import fields, replace
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from onnx.external_data_helper import set_external_data
from PIL import Image

from fairseq_captrans.decoding.options import DEFAULT_SEARCH
from fairseq_captrans.export.bundling import evaluations_for_card
from fairseq_captrans.export.graph import pixels
from fairseq_captrans.export.graph.building import search_graph
from fairseq_captrans.export.model_card import model_card
from fairseq_captrans.export.spelling import spelling
from fairseq_captrans.inference.loading import load_model
from fairseq_captrans.inference.portable import PortableModel, lacking_options
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.stored import onnx_folder
from fairseq_captrans.stored.onnx_folder import (
    CARD,
    ENCODER,
    ENCODER_WEIGHTS,
    PROGRAM,
    RECORD,
    SEARCH,
    OnnxFolder,
    Options,
    Resample,
    Spelling,
)
from fairseq_captrans.stored.run_folder import origins_of
from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.support.files import file_digest, replacing_folder
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.encoder_names import ENCODERS, has_int8
from fairseq_captrans.vision.images import SIDE_ENOUGH_FOR_ANY_ENCODER
from fairseq_captrans.vision.int8 import Int8Encoder, OnnxEncoder, onnx_encoder
from fairseq_captrans.vision.runtime import open_session

TRIALS, SCORE_TOLERANCE = 4, 0.01
SMALLEST_TO_MAP = 1 << 16  # bytes
_BUNDLE_INSTEAD = "Export a bundle, with --format bundle"


def export_onnx(run: Path, output: Path, *, data_path: Path | None = None, language: str | None = None) -> None:
    trained = load_model(run, language)
    _check_exportable(trained, run)
    with replacing_folder(output, _own_files, "captrans export --format onnx") as folder:
        evaluations = evaluations_for_card(run, trained, data_path, [trained.language])
        card = model_card(trained, origins_of(run), evaluations, onnx=True)
        (folder / CARD).write_text(card, encoding="utf-8")
        shutil.copyfile(Path(__file__).with_name(f"{PROGRAM}.in"), folder / PROGRAM)
        write_model(replace(trained, model=trained.model.cpu(), device=torch.device("cpu")), folder)


def write_model(trained: TrainedModel, folder: Path) -> None:
    """The two graphs and their record."""
    encoder = _write_encoder(trained.feature_encoder, folder / ENCODER)
    photos = _trial_features(encoder)
    systems, search = trained.model.systems, trained.model.own_search(DEFAULT_SEARCH)
    say("converting the model and its search to ONNX")
    (folder / SEARCH).write_bytes(search_graph(systems, torch.from_numpy(photos[0])).SerializeToString())

    search = replace(search, max_length=search.longest, length_penalty=float(search.length_penalty or 0))
    OnnxFolder(
        encoder=trained.feature_encoder,
        feature_shape=photos[0].shape,
        photo_size=encoder.size,
        least_side=Int8Encoder.least_side if has_int8(trained.feature_encoder) else SIDE_ENOUGH_FOR_ANY_ENCODER,
        resample=cast(Resample, encoder.resample),
        search=Options(**{field.name: getattr(search, field.name) for field in fields(Options)}),
        knows_endings=any(system.vocabulary and system.vocabulary.non_final_words for system in systems),
        caption=_spelling(trained, trained.role),
        pivot=_spelling(trained, "pivot") if trained.writes_a_pivot else None,
        digests={name: file_digest(folder / name) for name in (CARD, PROGRAM) if (folder / name).exists()},
    ).write(folder)
    _check_agreement(trained, PortableModel(folder), photos)


def _check_exportable(trained: TrainedModel, run: Path) -> None:
    encoders = [name for name in ENCODERS if has_int8(name)]
    if trained.feature_encoder not in (*encoders, "pixels"):
        remedy = f"{_BUNDLE_INSTEAD}; or prepare and train with one of these encoders: {', '.join(encoders)}."
        raise UserError(f"this model reads {trained.feature_encoder} features, which ONNX cannot make", remedy, run)
    lacking = ["pivots"] if trained.model.pivots > 1 else lacking_options(trained.model.own_search(DEFAULT_SEARCH))
    if lacking:
        flag = f"--{lacking[0].replace('_', '-')}"
        remedy = f"{_BUNDLE_INSTEAD}; or train without {flag}."
        raise UserError(f"this model searches with {flag}, which an ONNX folder does not have", remedy, run)


def _write_encoder(name: str, path: Path) -> OnnxEncoder:
    if name == "pixels":
        path.write_bytes(pixels.pixel_encoder().SerializeToString())
        return OnnxEncoder(path, (pixels.SIDE, pixels.SIDE), "box")
    encoder = onnx_encoder(name)
    # In a file of their own the runtime maps the weights, and need not parse and copy them at every start.
    model = onnx.load(encoder.path)
    for weight in model.graph.initializer:
        if len(weight.raw_data) >= SMALLEST_TO_MAP:
            set_external_data(weight, ENCODER_WEIGHTS)
    onnx.save(model, path)
    path.with_name(ENCODER_WEIGHTS).chmod(path.stat().st_mode)  # the library leaves it to its owner alone
    return encoder._replace(path=path)


def _trial_features(encoder: OnnxEncoder) -> list[np.ndarray]:
    """Of pictures of coloured squares."""
    session, chance = open_session(encoder.path), np.random.default_rng(0)
    pictures = (Image.fromarray(chance.integers(256, size=(4, 4, 3), dtype=np.uint8)) for _ in range(TRIALS))
    resized = (picture.resize(encoder.size, Image.Resampling.NEAREST) for picture in pictures)
    return [session.run(None, {"pixels": np.asarray(picture)})[0] for picture in resized]


def _spelling(trained: TrainedModel, role: str) -> Spelling:
    manifest, symbols = trained.text.manifest, trained.text.dictionaries[role].symbols
    language = manifest.language(role)
    return spelling(symbols, language, manifest.text, manifest.letters_of(role), adopted=language in manifest.adopted)


def _check_agreement(trained: TrainedModel, portable: PortableModel, photos: list[np.ndarray]) -> None:
    """Tracing misses what a network decides in Python. Rounding may tip a close call, but hardly most of them."""
    features = torch.from_numpy(np.stack(photos))
    expected = trained.model.decode(features, torch.full((len(photos),), features.size(1)), DEFAULT_SEARCH)
    problem = "in ONNX this model does not write the captions that it should"
    try:
        found = portable.describe(photos)
    except Exception as error:  # onnxruntime's have no common class
        raise UserError(f"{problem} ({first_line(error)})", f"{_BUNDLE_INSTEAD}.") from error
    gaps = [abs(one.hypotheses[0].score - other.score) for one, other in zip(expected, found, strict=True)]
    if not np.sum(np.less(gaps, SCORE_TOLERANCE)) >= len(photos) / 2:
        raise UserError(problem, f"{_BUNDLE_INSTEAD}.")


def _own_files(folder: Path) -> set[str]:
    """Of an earlier export. A card or a program that someone has edited is theirs."""
    if not (folder / RECORD).is_file():
        return set()
    digests = onnx_folder.read_onnx_folder(folder).digests
    written = (name for name in (CARD, PROGRAM) if (folder / name).is_file())
    unedited = (name for name in written if file_digest(folder / name) == digests.get(name))
    return {RECORD, ENCODER, ENCODER_WEIGHTS, SEARCH, *unedited}
