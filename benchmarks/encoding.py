"""The speed of the photo encoder, and of the whole way from a camera's files to captions."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from benchmarks.corpus import Shape, write_corpus
from benchmarks.decoding import SEARCH, WORDS
from benchmarks.systems import PRODUCT, System
from benchmarks.timing import race, seconds
from benchmarks.updates import Result
from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.inference.captioner import Captioner
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.hardware import best_device
from fairseq_captrans.support.progress import say
from fairseq_captrans.teachers.describers import load_describer
from fairseq_captrans.teachers.hub_files import HubFiles
from fairseq_captrans.teachers.prompts import caption_request
from fairseq_captrans.vision.conversion.graph import Graph
from fairseq_captrans.vision.conversion.samples import drawn_pictures
from fairseq_captrans.vision.encoder_names import DEFAULT_ENCODER, SIDE, source_of
from fairseq_captrans.vision.encoders import BATCH_SIZE, Encoder, load_encoder
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.vision.precision import precision_for
from fairseq_captrans.vision.pretrained import load_transformer
from fairseq_captrans.vision.runtime import SideBySide, thread_count

RIVAL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PHOTOS, RIVALS_PHOTOS = 32, 4
CAMERA_SIZE = (4000, 3000)
LAYERS, PATCHES, WIDTH = 12, 196, 768
INT8_OPERATIONS = LAYERS * PATCHES * 2 * 12 * WIDTH**2  # of a photo; a layer has the weights of 12 square matrices
SHAPE = Shape(triplets=1000, captions=5, translations=5, valid=5, regions=37, width=WIDTH, encoder=DEFAULT_ENCODER)


def measure_encoding(folder: Path, only: Sequence[str], rounds: int) -> dict[str, Result]:
    """These need downloads. One that cannot be had is left out, with a warning."""
    details = {}
    for compare in (encoder, photo_to_caption, smolvlm):
        if not only or compare.__name__ in only:
            try:
                details[compare.__name__] = compare(folder, rounds)
                say(f"{compare.__name__}: {details[compare.__name__]['ratio']:.2f}x")
            except UserError as error:
                say(f"warning: {compare.__name__} is left out: {error}")
    return details


def encoder(folder: Path, rounds: int) -> Result:
    """From resized pixels to features."""
    ours, pixels, device = _encoder(), _pixels(BATCH_SIZE), best_device()
    theirs = load_transformer("SiglipVisionModel", source_of(DEFAULT_ENCODER)).to(device)
    half = torch.from_numpy(np.stack(pixels[::2])).permute(0, 3, 1, 2).to(device) / 127.5 - 1  # it is slow enough
    rivals = {"product": lambda: ours.encode(pixels), "baseline": torch.inference_mode()(lambda: theirs(half))}
    result = _rates(rivals, {"product": len(pixels), "baseline": len(half)}, rounds)
    if precision_for(DEFAULT_ENCODER) == "int8":
        peak = _int8_peak(folder / "square.onnx")
        share = INT8_OPERATIONS * result["product_photos_per_second"] / peak
        result |= {"int8_peak_gops": peak / 1e9, "share_of_peak": share}
    return result


def photo_to_caption(folder: Path, rounds: int) -> Result:
    """Against the encoder alone, so 1 would mean that all the rest is free."""
    pixels, caption, photos = _pixels(PHOTOS), _captioning(folder), _camera_files(folder)
    rivals = {"product": lambda: caption(photos), "baseline": lambda: _encoder().encode(pixels)}
    megabytes = photos[0].path.stat().st_size / 1e6
    return _rates(rivals, dict.fromkeys(rivals, PHOTOS), rounds) | {"megabytes_a_photo": megabytes}


def smolvlm(folder: Path, rounds: int) -> Result:
    """Against plain transformers. The same rival as `captrans describe` runs it is timed too. Both are timed once."""
    caption, photos = _captioning(folder), _camera_files(folder)
    rates = {"product": PHOTOS / race({"product": [lambda: caption(photos)]}, rounds)["product"]}
    for name, describe in {"baseline": _plain_rival(), "describe": load_describer(RIVAL, "en").describe}.items():
        describe(photos[:1])
        rates[name] = RIVALS_PHOTOS / seconds(partial(describe, photos[:RIVALS_PHOTOS]))
    ratio = rates["product"] / rates["baseline"]
    return {f"{name}_photos_per_second": rate for name, rate in rates.items()} | {"ratio": ratio}


def _plain_rival() -> Callable[[Sequence[Photo]], object]:
    """In fp32, with one tile of 512 pixels where it would take up to 17, and as many tokens as we write words."""
    files, device = HubFiles(RIVAL), best_device()
    model = files.load("AutoModelForImageTextToText", dtype=torch.float32).to(device)
    processor = files.load("AutoProcessor", do_image_splitting=False, size={"longest_edge": 512})
    question = [{"type": "image"}, {"type": "text", "text": caption_request("en", [])}]
    prompt = processor.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)

    def describe(photos: Sequence[Photo]) -> object:
        pictures = [[Image.open(photo.path)] for photo in photos]
        inputs = processor(text=[prompt] * len(photos), images=pictures, return_tensors="pt").to(device)
        assert inputs["pixel_values"].shape[1:] == (1, 3, 512, 512)
        return model.generate(**inputs, do_sample=False, min_new_tokens=WORDS, max_new_tokens=WORDS)

    return describe


def _rates(rivals: Mapping[str, Callable[[], object]], photos: dict[str, int], rounds: int) -> Result:
    taken = race({name: [work] for name, work in rivals.items()}, rounds)
    rates = {f"{name}_photos_per_second": photos[name] / taken[name] for name in rivals}
    return rates | {"ratio": rates["product_photos_per_second"] / rates["baseline_photos_per_second"]}


@cache
def _encoder() -> Encoder:
    return load_encoder(DEFAULT_ENCODER)


def _pixels(count: int) -> list[np.ndarray]:
    return list(np.resize(drawn_pictures(SIDE), (count, SIDE, SIDE, 3)))


@cache
def _camera_files(folder: Path) -> list[Photo]:
    """A JPEG's bytes decide how long it takes to decode. Grain makes this one as large as a phone's."""
    picture = np.asarray(Image.fromarray(drawn_pictures(SIDE)[3]).resize(CAMERA_SIZE))
    grain = np.random.default_rng(0).standard_normal((*picture.shape[:2], 1), np.float32) * 5
    Image.fromarray((picture + grain).clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=90)
    photos = [Photo(folder / f"camera-{number}.jpg") for number in range(PHOTOS)]
    for number, photo in enumerate(photos):
        photo.path.write_bytes(file.getvalue() + bytes(number))  # or the cache would know it
    return photos


class _WithLoadedEncoder(TrainedModel):
    def load_encoder(self, precision: str = "auto") -> Encoder:
        return _encoder()


@cache
def _captioning(folder: Path) -> Callable[[list[Photo]], None]:
    """As `captrans caption` does it for new photos, with an untrained captioner of the default preset's width."""
    prepare(write_corpus(folder / "photo-corpus", SHAPE), folder / "photo-data")
    flags = f"{PRODUCT} --arch attention_captioner --caption-language target --captioner-dim 384"
    system = System(folder / "photo-data", flags)
    system.model.freeze()
    trained = _WithLoadedEncoder(system.model, system.task.data, "target", system.device, None)
    _encoder()

    def caption(photos: list[Photo]) -> None:
        with patch.dict(os.environ, CAPTRANS_CACHE=tempfile.mkdtemp(dir=folder)):
            Captioner(trained, text_tower=False, cache=True).caption(photos, search=SEARCH)

    return caption


def _int8_peak(path: Path) -> float:
    """The best rate of onnxruntime's own square product, one on each thread."""
    side, graph = 1024, Graph()
    weight = np.random.default_rng(0).integers(-63, 64, (side, side), np.int8)
    product = graph("MatMulIntegerToFloat", graph.input("x", np.uint8, (side, side)), weight, 1.0, 1.0)
    graph.save(path, product, "y", (side, side))
    network, squares = SideBySide(path), [weight.view(np.uint8)] * 4 * thread_count()
    return len(squares) * 2 * side**3 / min(seconds(lambda: network.run(squares)) for _ in range(20))
