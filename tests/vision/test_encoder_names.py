import hashlib
import re

import pytest

from fairseq_captrans.corpus.config import read_corpus
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.encoder_names import ENCODERS, EncoderKind, HubModel, is_grid, resolve_encoder, source_of
from fairseq_captrans.vision.encoders import load_encoder
from fairseq_captrans.vision.feature_cache import cache_path
from fairseq_captrans.vision.weights_file import find_weights
from tests.helpers import write_lines


def test_a_weights_file_is_known_by_its_content_wherever_it_lies(tmp_path):
    files = [write_lines(tmp_path / name, content) for name, content in [("a", "one"), ("b", "one"), ("c", "two")]]
    one, copy, other = (resolve_encoder(f"faster-rcnn:{file}") for file in files)
    assert one == copy == resolve_encoder(one) == "faster-rcnn@" + hashlib.sha256(b"one\n").hexdigest()[:16]
    assert other != one


def test_a_changed_or_missing_weights_file_is_refused_and_a_moved_one_can_be_named(tmp_path, monkeypatch):
    file = write_lines(tmp_path / "a.pth", "one")
    name = resolve_encoder(f"faster-rcnn:{file}")
    assert find_weights(name.partition("@")[2]) == file
    moved = file.rename(tmp_path / "b.pth")
    with pytest.raises(UserError, match=r"a\.pth: .* is missing\nSet CAPTRANS_WEIGHTS"):
        load_encoder(name)
    write_lines(file, "two")
    with pytest.raises(UserError, match=r"a\.pth: this weights file has changed"):
        load_encoder(name)
    monkeypatch.setenv("CAPTRANS_CACHE", str(tmp_path / "another machine"))
    with pytest.raises(UserError, match="not known here"):
        load_encoder(name)
    monkeypatch.setenv("CAPTRANS_WEIGHTS", str(moved))
    assert find_weights(name.partition("@")[2]) == moved


def test_corpus_toml_takes_the_same_names_with_a_file_beside_it(tmp_path):
    def encoder(name):
        lines = ['pivot = "en"', 'target = "de"', 'photos = "."', f'encoder = "{name}"']
        return read_corpus(write_lines(tmp_path / "corpus.toml", *lines)).encoder

    file = write_lines(tmp_path / "a.pth", "one")
    assert encoder("faster-rcnn:a.pth") == resolve_encoder(f"faster-rcnn:{file}")
    assert encoder("timm:timm/resnet18.a1_in1k") == "timm:resnet18.a1_in1k"
    for name, problem in [("faster-rcnn:b.pth", "there is no weights file"), ("dino", "unknown encoder 'dino'")]:
        with pytest.raises(UserError, match=rf"corpus\.toml, line 4: {problem}"):
            encoder(name)


@pytest.mark.parametrize("name", ["timm:", "timm:hf-hub:someone/model", "faster-rcnn:a.pth", "faster-rcnn@../a"])
def test_a_stored_name_cannot_point_at_a_file_or_a_repository(name):
    with pytest.raises(UserError, match="unknown encoder"):
        load_encoder(name)


def test_one_entry_makes_an_encoder_known_and_no_other_is_built_in_its_place(monkeypatch):
    with pytest.raises(UserError, match="unknown encoder 'siglip9'"):
        load_encoder("siglip9")
    assert (is_grid("siglip9"), source_of("siglip9").repository) == (False, None)
    monkeypatch.setitem(ENCODERS, "siglip9", EncoderKind("pixels:PixelEncoder", HubModel("a/b"), is_grid=True))
    assert type(load_encoder(resolve_encoder("siglip9"))).__name__ == "PixelEncoder"
    assert (is_grid("siglip9"), source_of("siglip9").repository) == (True, "a/b")
    assert source_of("timm:resnet18.a1_in1k") == ("timm/resnet18.a1_in1k", None)


def test_imported_features_cannot_encode_a_new_photo():
    with pytest.raises(UserError, match="not here to encode new photos"):
        load_encoder("bottom-up")


def test_each_encoder_has_a_cache_file_of_its_own_with_a_plain_name(tmp_path):
    encoders = ["siglip", "timm:a.b_c", "timm:a_b.c", "timm:A.b_c", "faster-rcnn@0123456789abcdef"]
    names = [cache_path(tmp_path, encoder).name for encoder in encoders]
    assert names[0] == f"siglip-{hashlib.sha256(bytes(tmp_path.resolve())).hexdigest()[:16]}.h5"
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9-]+\.h5", name) for name in names)
