import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from fairseq_captrans import UserError
from fairseq_captrans.export.with_encoder import add_encoder
from fairseq_captrans.stored.bundle import read_weights
from fairseq_captrans.vision import carried
from fairseq_captrans.vision.encoder_names import ENCODERS, source_of

STORED = Path(__file__).parents[1] / "stored/v1"


@pytest.fixture(autouse=True)
def nothing_offered(monkeypatch):
    monkeypatch.setattr(carried, "_offered", {})


def reading_dinov2(bundle):
    shutil.copytree(STORED / "bundle", bundle)
    record, manifest = (json.loads((bundle / name).read_text()) for name in ("bundle.json", "manifest.json"))
    record["model"] |= {"feature_encoder": "dinov2", "feature_dim": 384}
    (bundle / "bundle.json").write_text(json.dumps(record))
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"encoder": "dinov2", "feature_width": 384}))
    stored = safetensors.torch.load_file(bundle / "model.safetensors")
    for name, weight in read_weights(bundle).items():
        if name.startswith("captioner.encoder.") and weight.shape[-1] == 200:
            stored[name] = torch.cat([weight, weight[..., :184]], dim=-1)
    safetensors.torch.save_file(stored, bundle / "model.safetensors")
    return bundle


@pytest.mark.slow
def test_a_bundle_with_its_encoder_captions_offline_with_empty_caches(tmp_path, captrans):
    hub = pytest.importorskip("huggingface_hub")
    repository, revision = source_of("dinov2")
    if not isinstance(hub.try_to_load_from_cache(repository, "model.safetensors", revision=revision), str):
        pytest.skip("DINOv2 has not been downloaded")
    plain, whole = reading_dinov2(tmp_path / "plain"), tmp_path / "whole"
    options = STORED / "test-0000.png", "--format", "jsonl"
    expected = captrans("caption", plain, *options).stdout
    for _ in range(2):  # the second replaces the first
        captrans("export", plain, "-o", whole, "--with-encoder")

    offline = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "CAPTRANS_CACHE"], str(tmp_path / "empty"))
    command = [sys.executable, "-m", "fairseq_captrans", "caption", whole, *options]
    done = subprocess.run(command, env=os.environ | offline | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, expected), done.stderr

    (whole / "encoder/notes.txt").write_text("mine")
    assert "did not write" in captrans("export", plain, "-o", whole, "--with-encoder", status=2).stderr


def test_files_other_than_the_published_ones_are_refused_and_a_moved_bundle_is_forgotten(tmp_path):
    (tmp_path / "encoder").mkdir()
    (tmp_path / "encoder/config.json").write_text("{}")
    carried.offer("siglip", tmp_path / "encoder")
    with pytest.raises(UserError, match="not those that google/siglip-base-patch16-224 has"):
        carried.place_of(source_of("siglip"))
    shutil.rmtree(tmp_path / "encoder")
    assert carried.place_of(source_of("siglip")) == source_of("siglip")


def test_the_files_are_read_once_for_each_load(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(carried, "digest_of", lambda folder: reads.append(folder) or carried.PUBLISHED["detr"].digest)
    for loads in (1, 2):
        carried.offer("detr", tmp_path)
        assert carried.place_of(source_of("detr")) == carried.place_of(source_of("detr")) == (str(tmp_path), None)
        assert len(reads) == loads


def test_every_encoder_of_a_fixed_revision_can_be_carried_and_others_get_a_remedy(tmp_path):
    assert set(carried.PUBLISHED) == {name for name, kind in ENCODERS.items() if kind.source.revision}
    with pytest.raises(UserError, match="CAPTRANS_WEIGHTS"):
        add_encoder("faster-rcnn@0123456789abcdef", tmp_path)
