"""The int8 path against transformers, on a tiny SigLIP."""

import os
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from fairseq_captrans import Captioner
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.conversion import layers
from fairseq_captrans.vision.encoder_names import ENCODERS, HubModel
from fairseq_captrans.vision.encoders import encode_photos, load_encoder
from fairseq_captrans.vision.grid import pooled_and_grid
from fairseq_captrans.vision.int8 import onnx_encoder
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.vision.precision import precision_for
from fairseq_captrans.vision.similarity import unit
from fairseq_captrans.vision.store import FeatureStore
from fairseq_captrans.vision.text_tower import TextTower

transformers = pytest.importorskip("transformers")
pytest.importorskip("onnx")

IMAGE = Image.merge("RGB", [Image.effect_mandelbrot((300, 200), (-2, -1, right, 1), 20) for right in (0, 1, 2)])


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Like the real one, it has a few channels that are far louder than the rest."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 256, "bos_token_id": 0, "eos_token_id": 1}
    model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=sizes)).eval()
    model.requires_grad_(False)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.normal_(std=0.2)
    for layer in model.vision_model.encoder.layers:
        layer.layer_norm2.weight[0] *= 100
        layer.mlp.fc1.weight[:, 0] /= 100
        layer.mlp.fc1.bias[5] += 100
        layer.mlp.fc2.weight[:, 5] /= 100
    folder = tmp_path_factory.mktemp("siglip")
    model.save_pretrained(folder)
    return model, HubModel(str(folder))


@pytest.fixture
def siglip(published, monkeypatch):
    model, source = published
    for name in ("siglip", "siglip2"):
        monkeypatch.setitem(ENCODERS, name, ENCODERS[name]._replace(source=source))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return model


def exact(model, resample=Image.Resampling.BICUBIC):
    pixels = torch.tensor(np.array(IMAGE.resize((224, 224), resample))).permute(2, 0, 1)[None] / 127.5 - 1
    output = model.vision_model(pixel_values=pixels)
    return pooled_and_grid(output.pooler_output, output.last_hidden_state)[0].numpy()


def features_of(encoder, *images):
    return [regions.features for regions in encoder.encode([encoder.resize(image) for image in images])]


def error(ours, theirs):
    return np.linalg.norm(ours - theirs, axis=-1).max() / np.linalg.norm(theirs, axis=-1).mean()


@pytest.mark.parametrize(("name", "resample"), [("siglip", 3), ("siglip2", 2)])  # as their processors have it
def test_fp32_is_exact_and_the_default_is_close_to_it(siglip, captrans, tmp_path, name, resample):
    IMAGE.save(tmp_path / "a.png")
    errors = {}
    for precision in ("auto", "int8", "bf16", "fp32"):  # and none takes an earlier one's features from the cache
        store = tmp_path / f"{precision}.h5"
        captrans("features", tmp_path / "a.png", "-o", store, "--encoder", name, "--precision", precision)
        errors[precision] = error(FeatureStore(store)[0], exact(siglip, resample))
    assert errors["fp32"] < 5e-4 < min(errors["bf16"], errors["int8"])
    assert errors["bf16"] != errors["auto"] == errors["int8"] < 0.04


def test_a_photos_features_do_not_depend_on_its_neighbours_or_the_threads(siglip, monkeypatch):
    encoder, white = load_encoder("siglip"), Image.new("RGB", (9, 9), "white")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    [alone] = features_of(encoder, IMAGE)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert np.array_equal(features_of(encoder, white, white, IMAGE, white)[2], alone)


def test_it_is_converted_once_without_telemetry_and_a_damaged_file_is_named(siglip, monkeypatch, capsys):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    load_encoder("siglip"), load_encoder("siglip")
    assert capsys.readouterr().err.count("converting") == 1
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    file = onnx_encoder("siglip").path
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(UserError, match=f"(?s){file.parent.name}: onnxruntime cannot load.*Delete this folder"):
        load_encoder("siglip")


def test_without_onnxruntime_int8_names_the_extra_and_auto_does_without(siglip, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert error(*features_of(load_encoder("siglip"), IMAGE), exact(siglip)) < 0.05
    assert "pip install 'fairseq-captrans[encoders]'" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"(?s)package onnxruntime.*\[encoders\]"):
        load_encoder("siglip", "int8")


def test_a_precision_that_an_encoder_lacks_is_said_and_an_unknown_one_refused(capsys):
    assert (precision_for("detr"), capsys.readouterr().err) == ("fp32", "")
    assert precision_for("detr", "int8") == "fp32"
    assert "detr has no int8, and runs in fp32" in capsys.readouterr().err
    with pytest.raises(UserError, match="Use one of: siglip, siglip2, dinov2"):
        onnx_encoder("detr")
    with pytest.raises(UserError, match="unknown precision 'fp16'"):
        Captioner(None, precision="fp16")


def test_no_two_neighbouring_weights_overflow_16_bits_as_avx2_adds_them():
    weight = torch.cat([torch.randn(50, 64, generator=torch.Generator().manual_seed(0)), -torch.ones(1, 64)])
    levels, steps = layers.to_int8(weight)
    assert 255 * levels.int().unflatten(1, (-1, 2)).sum(dim=2).abs().max() < 2**15
    assert ((levels * steps[:, None] - weight).abs() <= steps[:, None] * 0.501).all()
    assert (steps < weight.abs().amax(dim=1) / 63).all()  # at least as fine as 7 bits


def test_the_text_tower_in_int8_is_close_to_the_exact_one(siglip, monkeypatch):
    def ids(self, sentences):
        return torch.tensor([list(sentence.encode()[:64].ljust(64)) for sentence in sentences])

    monkeypatch.setattr(TextTower, "_ids", ids)
    sentences = ["a dog", "two cats sleep on a sofa"]
    theirs = unit(siglip.text_model(ids(None, sentences)).pooler_output.numpy())
    assert error(TextTower("siglip").embed(sentences), theirs) < 0.04 < error(theirs[::-1], theirs)
    assert error(TextTower("siglip", "fp32").embed(sentences), theirs) < 5e-4


def test_only_the_fast_path_decodes_a_large_jpeg_at_an_eighth_and_it_stays_upright(siglip, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    IMAGE.transpose(Image.Transpose.ROTATE_90).resize((2800, 4000)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    sizes = []
    for precision in ("int8", "fp32"):
        encoder = load_encoder("siglip", precision)
        encoder.resize = lambda image, resize=encoder.resize: sizes.append(image.size) or resize(image)
        [(_, features)] = encode_photos(encoder, [Photo(tmp_path / "a.jpg")])
        assert error(features, exact(siglip)) < 0.08
    assert sizes == [(500, 350), (2000, 1400)]
