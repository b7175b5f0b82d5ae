import json
import runpy
import shutil
import subprocess
import sys
from importlib import metadata
from itertools import product

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from fairseq_captrans import Captioner, Search, UserError
from fairseq_captrans.decoding.bans import Vocabulary
from fairseq_captrans.decoding.pivot import System, decode
from fairseq_captrans.export import onnx_export
from fairseq_captrans.export.graph.building import search_graph
from fairseq_captrans.inference.loading import load_model
from fairseq_captrans.modules.network import build_dual_reader
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.modules.transformer import Stack, build_transformer_translator
from fairseq_captrans.teachers.describers import load_describer
from fairseq_captrans.vision.images import open_photo
from fairseq_captrans.vision.int8 import OnnxEncoder
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.vision.pixels import PixelEncoder
from fairseq_captrans.vision.runtime import open_session
from tests.helpers import FEATURE_WIDTH, PIVOT_WORDS, ROOT, STORED, TARGET_WORDS, networks, opinionated

FOLDER, PHOTO, PROGRAM = STORED / "onnx", STORED / "test-0000.png", ROOT / "examples/onnx/caption.py"
SYMBOLS = ["<s>", "<pad>", "</s>", "<unk>", "Ein", "ein", "Hund", "mit", "Ba@@", "ll", "￭.", "T-Shirt", "rot"]


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "onnx")


@pytest.fixture
def auto(tmp_path):
    """A copy, since an export keeps its evaluations in the run."""
    return shutil.copytree(STORED / "auto", tmp_path / "auto")


def scenes():
    """Parts of the stored photo, which get different captions."""
    image = Image.open(PHOTO).convert("RGB")
    return [image, image.rotate(90), image.rotate(180), Image.merge("RGB", image.split()[::-1])]


def assert_same_results(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert (one.caption, one.pivot) == (other.caption, other.pivot)
        assert [score for _, score in one.n_best] == pytest.approx([score for _, score in other.n_best], abs=2e-3)
        figures = [(own.score, own.log_probability, own.confidence) for own in (one, other)]
        assert figures[0] == pytest.approx(figures[1], rel=0.01)


@pytest.mark.slow
def test_an_export_captions_as_its_run_and_replaces_only_its_own_files(captrans, auto, data, tmp_path):
    output = shutil.copytree(FOLDER, tmp_path / "out")
    said = captrans("export", auto, "--data", data, "-o", output, "--format", "onnx")
    assert "warning" not in said.stderr
    assert_same_results(Captioner.load(output).caption(scenes()), Captioner.load(auto).caption(scenes()))
    assert (output / "caption.py").read_text() == PROGRAM.read_text()
    card = (output / "README.md").read_text()
    assert "python caption.py" in card and "Method: auto" in card and "| test |" in card and "BUNDLE" not in card
    assert not any(
        str(ROOT).encode() in file.read_bytes() or sys.prefix.encode() in file.read_bytes() for file in output.iterdir()
    )

    (output / "caption.py").write_text("mine")
    assert "'caption.py'" in captrans("export", auto, "-o", output, "--format", "onnx", status=2).stderr


@pytest.mark.slow
def test_the_graph_searches_as_a_weighted_ensemble_of_unlike_networks_does(tmp_path, monkeypatch):
    """Between them they have every part: a pivot, the GRU, dual attention, and a Transformer."""
    monkeypatch.setattr("fairseq_captrans.modules.products.SMALLEST_WORTH_PACKING", 1)  # as real weights are
    captioner, _ = networks(modern=True, dtype=torch.float32)
    stack = Stack(width=8, layers=1, heads=2, inner_width=8, positions=20)
    writers = [
        build_dual_reader(FEATURE_WIDTH, PIVOT_WORDS, TARGET_WORDS, 8),
        build_transformer_translator(PIVOT_WORDS, TARGET_WORDS, stack, stack),
    ]
    vocabularies = [Vocabulary(SYMBOLS[:size], ["ein", "mit"]) for size in (TARGET_WORDS, PIVOT_WORDS)]
    opinionated(captioner).eval()
    systems = [
        System(opinionated(writer).eval(), captioner, *vocabularies, weight=weight)
        for writer, weight in zip(writers, (3, 1), strict=True)
    ]
    photos = torch.randn(6, 4, FEATURE_WIDTH)
    (tmp_path / "search.onnx").write_bytes(search_graph(systems, photos[0]).SerializeToString())
    session, pivots = open_session(tmp_path / "search.onnx"), set()
    usual = {"beam_size": 3, "min_length": 1, "max_length": 12, "length_penalty": 1.0}
    usual |= {"ban_repeats": False, "ban_unfinished": False}
    for changes in [
        {},
        {"beam_size": 1, "ban_repeats": True},
        {"beam_size": 9, "length_penalty": 0.3},  # wider than the first step has words
        {"min_length": 9, "ban_repeats": True, "ban_unfinished": True},
        {"max_length": 2, "min_length": 5, "ban_unfinished": True},
        {"max_length": 0},
    ]:
        options = usual | changes
        for photo, expected in zip(
            photos, decode(systems, photos, torch.full((6,), 4), Search(**options)), strict=True
        ):
            inputs = {name: np.array(value) for name, value in options.items()}
            tokens, scores, pivot = (part.tolist() for part in session.run(None, {"features": photo.numpy()} | inputs))
            assert pivot == expected.pivot, changes
            assert [row[: row.index(EOS) + 1] for row in tokens] == [one.tokens for one in expected.hypotheses], changes
            assert scores == pytest.approx([one.score for one in expected.hypotheses], abs=1e-3)
            pivots.add(len(pivot))
    assert len(pivots) > 3


def test_an_encoders_weights_are_copied_into_a_file_that_others_may_read(tmp_path, monkeypatch):
    weight = onnx.numpy_helper.from_array(np.arange(20_000, dtype=np.float32), "weight")
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 20]>
        tower (float pixels) => (float[20000] features) { features = Add(pixels, weight) }
    """)
    model.graph.initializer.append(weight)
    onnx.save(model, tmp_path / "cached.onnx")
    monkeypatch.setattr(onnx_export, "onnx_encoder", lambda _: OnnxEncoder(tmp_path / "cached.onnx", (1, 1), "box"))
    written = onnx_export._write_encoder("siglip", tmp_path / "encoder.onnx")
    (tmp_path / "cached.onnx").unlink()
    assert open_session(written.path).run(None, {"pixels": np.ones((), np.float32)})[0][-1] == 20_000
    weights = (tmp_path / "encoder.weights").stat()
    assert (weights.st_size, weights.st_mode) == (80_000, written.path.stat().st_mode)


def test_a_stored_folder_captions_as_its_run_with_any_options():
    portable, run = Captioner.load(FOLDER), Captioner.load(STORED / "run")
    assert portable.language == "de"
    for search in (Search(), Search(beam_size=2, max_length=6, length_penalty=0, ban_repeats=True)):
        assert_same_results(portable.caption(scenes(), search=search), run.caption(scenes(), search=search))
    [pivot] = load_describer(str(FOLDER), "en").describe([Photo(PHOTO)])
    assert pivot.text == run.caption([PHOTO])[0].pivot


@pytest.mark.slow
def test_the_program_needs_three_packages_and_goes_on_after_a_bad_photo(tmp_path):
    packages = tmp_path / "packages"
    packages.mkdir()
    for distribution in map(metadata.distribution, ("onnxruntime", "numpy", "Pillow")):
        for top in {file.parts[0] for file in distribution.files} - {".."}:
            (packages / top).symlink_to(distribution.locate_file(top))
    photo = shutil.copy(PHOTO, tmp_path / "größe 1.png")
    Image.new("L", (16_320, 12_240)).save(large := tmp_path / "200 megapixels.jpg")
    command = [sys.executable, "-S", PROGRAM, FOLDER, PROGRAM, photo, large]  # -S hides all that is installed
    environment = {"PYTHONPATH": str(packages), "LC_ALL": "C", "PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
    expected = json.loads((STORED / "test.jsonl").read_text(encoding="utf-8").splitlines()[0])
    first, second = result.stdout.splitlines()
    assert (result.returncode, first, second.split("\t")[0]) == (1, f"{photo}\t{expected['caption']}", str(large))
    [complaint] = result.stderr.splitlines()
    assert complaint.startswith(f"{PROGRAM}: cannot caption") and "HEIC" in complaint


def test_the_program_reads_photos_as_captrans_does(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(40, 60, 4), dtype=np.uint8)
    colour = Image.fromarray(noise[:, :, :3])
    for orientation, suffix in product(range(10), ("jpg", "png", "webp", "tif")):
        exif = Image.Exif()
        exif[0x0112] = orientation
        if suffix != "tif" or 1 <= orientation <= 8:
            colour.save(tmp_path / f"{orientation}.{suffix}", exif=exif)
    Image.fromarray(noise).save(tmp_path / "transparent.png")
    Image.fromarray(noise[:, :, 0].astype(np.uint16) * 257).save(tmp_path / "16 bits.png")
    colour.resize((1900, 1800)).save(tmp_path / "large.jpg")
    colour.convert("CMYK").save(tmp_path / "print.jpg")
    for suffix in ("jpg", "png"):
        colour.save(tmp_path / f"faulty EXIF.{suffix}", exif=b"Exif\0\0nonsense", dpi=(72, 72))
    colour.convert("P").save(tmp_path / "palette.gif", transparency=0)
    program = runpy.run_path(str(PROGRAM))["Captioner"](FOLDER)
    for path in tmp_path.iterdir():
        assert np.array_equal(program.pixels(path), PixelEncoder().resize(open_photo(Photo(path)))), path.name


@pytest.mark.slow
def test_captioning_and_serving_import_neither_torch_nor_fairseq(tmp_path):
    program = f"""
import os, pathlib, sys
from fairseq_captrans import Search
from fairseq_captrans.cli import main
from fairseq_captrans.web.service import loaded

assert main(["caption", {str(FOLDER)!r}, {str(PHOTO)!r}, "-o", {str(tmp_path / "out.jsonl")!r}]) == 0
with loaded(pathlib.Path({str(FOLDER)!r}), Search()):
    assert not {{"torch", "fairseq", "transformers"}} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    line, expected = (
        json.loads(path.read_text().splitlines()[0]) for path in (tmp_path / "out.jsonl", STORED / "test.jsonl")
    )
    assert (line["caption"], line["pivot"]) == (expected["caption"], expected["pivot"])
    assert 0 < line["confidence"] < 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"pivots": 3}, "searches with --pivots"), ({"feature_encoder": "detr"}, "reads detr features")],
)
def test_what_cannot_be_exported_is_refused_with_the_remedy(captrans, tmp_path, change, cause):
    bundle = shutil.copytree(STORED / "bundle", tmp_path / "bundle")
    record = json.loads((bundle / "bundle.json").read_text())
    (bundle / "bundle.json").write_text(json.dumps(record | {"model": record["model"] | change}))
    if encoder := change.get("feature_encoder"):
        manifest = json.loads((bundle / "manifest.json").read_text())
        (bundle / "manifest.json").write_text(json.dumps(manifest | {"encoder": encoder}))
    said = captrans("export", bundle, "-o", tmp_path / "out", "--format", "onnx", status=2).stderr
    assert cause in said and "--format bundle" in said
    assert not (tmp_path / "out").exists()


def test_adopted_tokens_get_the_rules_of_moses(tmp_path):
    bundle = shutil.copytree(STORED / "bundle", tmp_path / "bundle")
    moses = {"splitter": "moses"} | dict.fromkeys(["escapes", "splits_hyphens", "lower_case", "plain_quotes"], True)
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"adopted": {"de": moses}}))
    trained = load_model(bundle)
    assert [("&apos;", "'") in onnx_export._spelling(trained, role).rules for role in ("target", "pivot")] == [
        True,
        False,
    ]


@pytest.mark.slow
def test_a_network_that_cannot_be_traced_is_refused_quietly(capfd):
    captioner, _ = networks(dtype=torch.float32)
    captioner.encoder.register_forward_pre_hook(lambda _, given: given if given[0].sum() > 0 else (-given[0], given[1]))
    with pytest.raises(UserError, match="cannot be converted") as refusal:
        search_graph([System(captioner)], torch.ones(4, FEATURE_WIDTH))
    assert "--format bundle" in refusal.value.remedy
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_graph_that_writes_other_captions_is_not_handed_on(captrans, auto, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "fairseq_captrans.export.onnx_export.search_graph", lambda *_: onnx.load(FOLDER / "search.onnx")
    )
    said = captrans("export", auto, "-o", tmp_path / "out", "--format", "onnx", status=2).stderr
    assert "does not write the captions that it should" in said
    assert not (tmp_path / "out").exists()


def test_what_a_folder_cannot_do_is_refused(captrans, folder, data, tmp_path):
    captioner = Captioner.load(folder)
    for cause, options in {
        "has no sampling": {"search": Search(sampling=True)},
        "where it looked": {"attention": True},
        "which words cannot end": {"search": Search(ban_unfinished=True)},
    }.items():
        with pytest.raises(UserError, match=cause):
            captioner.caption([PHOTO], **options)
    with pytest.raises(UserError, match=r"shape \(16, 200\)"):
        captioner.caption([np.zeros((9, 200))])
    (folder / "onnx.json").write_text((folder / "onnx.json").read_text().replace('"pixels"', '"dinov2"'))
    assert "in int8, not fp32" in captrans("caption", folder, PHOTO, "--precision", "fp32", status=2).stderr
    out = tmp_path / "out"
    for command in [
        ("evaluate", folder, "--data", data),
        ("export", folder, "-o", out),
        ("ensemble", folder, folder, "-o", out),
        ("train", data, "-o", out, "--from", folder),
    ]:
        assert "can only caption" in captrans(*command, status=2).stderr


@pytest.mark.parametrize("name", ["onnx.json", "search.onnx", "encoder.onnx"])
def test_a_damaged_or_missing_file_is_named(captrans, folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:500])
    assert f"{name}: this file is damaged" in captrans("caption", folder, PHOTO, status=2).stderr
    (folder / name).unlink()
    assert f"lacks its {name}" in captrans("caption", folder, PHOTO, status=2).stderr


def test_a_newer_folder_is_refused(captrans, folder):
    (folder / "onnx.json").write_text(json.dumps(json.loads((folder / "onnx.json").read_text()) | {"version": 2}))
    assert "a newer release" in captrans("caption", folder, PHOTO, status=2).stderr
