"""What users have stored opens in every later release, and what strangers send runs no code.

`stored/v1` is a feature store, prepared data, a run and a bundle of drawn scenes, as version 1 of each format
wrote them. `auto` is a run that picked among its stages, and `ensemble` joins it with `run`; release 0.1.0 made both
from `data`, and the `.jsonl` files are what it made of the test set. `onnx` is version 1 of an ONNX
folder, made of `bundle`. `stored/v2` is data, a run and a bundle with two targets, and the captions of each. Never
write these again: add `v3` beside them.
"""

import json
import re
import shutil
from pathlib import Path

import h5py
import pytest
import torch

from fairseq_captrans import Captioner
from fairseq_captrans.stored.run_folder import origins_of
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.store import FeatureStore


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "stored" / "v1", tmp_path / "v1"))


@pytest.mark.parametrize(
    ("run", "captions"), [("run", "test.jsonl"), ("auto", "auto.test.jsonl"), ("ensemble", "ensemble.test.jsonl")]
)
@pytest.mark.slow
def test_a_stored_run_gives_the_captions_that_it_gave(stored, captrans, monkeypatch, run, captions):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    expected = [json.loads(line) for line in (stored / captions).read_text(encoding="utf-8").splitlines()]
    captrans("evaluate", stored / run, "--data", stored / "data", "--split", "test", "-o", stored / "now.jsonl")
    now = [json.loads(line) for line in (stored / "now.jsonl").read_text(encoding="utf-8").splitlines()]
    now = [{key: row[key] for key in expected[0]} for row in now]  # lines have gained fields since
    assert now == [row | {"score": pytest.approx(row["score"], abs=1e-3)} for row in expected]
    [from_photo] = Captioner.load(stored / run).caption([stored / "test-0000.png"])
    assert from_photo.caption == expected[0]["caption"]


def test_a_stored_bundle_gives_the_caption_that_its_run_gave(stored, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    expected = json.loads((stored / "test.jsonl").read_text(encoding="utf-8").splitlines()[0])
    [now] = Captioner.load(stored / "bundle").caption([stored / "test-0000.png"])
    assert (now.caption, now.pivot) == (expected["caption"], expected["pivot"])
    assert now.score == pytest.approx(expected["score"], abs=0.01)


@pytest.mark.slow
def test_a_stored_ensemble_and_a_stored_choice_still_tell_how_they_were_made(stored, captrans, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    monkeypatch.setenv("PATH", "")
    for run, methods in [("auto", ["auto"]), ("ensemble", ["auto", "joint"])]:
        captrans("export", stored / run, "--data", stored / "data", "-o", stored / "new")
        card = (stored / "new/README.md").read_text()
        assert re.findall(r"Method: (\w+)", card) == methods
        assert card.count('that of "finish" was picked') == 1
        expected = json.loads((stored / f"{run}.test.jsonl").read_text(encoding="utf-8").splitlines()[0])
        assert Captioner.load(stored / "new").caption([stored / "test-0000.png"])[0].caption == expected["caption"]


@pytest.mark.slow
def test_a_stored_ensemble_is_scored_as_it_was_and_can_be_joined_and_replaced(stored, captrans, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    monkeypatch.setenv("PATH", "")
    ensemble = stored / "ensemble"
    then = json.loads((ensemble / "evaluations/test.json").read_text())["scores"]["values"]
    now = json.loads(captrans("evaluate", ensemble, "--data", stored / "data", "--split", "test", "--json").stdout)
    assert all(now[metric] == pytest.approx(then[metric]) for metric in ("BLEU-4", "ROUGE-L", "CIDEr"))
    captrans("ensemble", ensemble, stored / "auto", "-o", stored / "three")
    assert [origin["picked"] for origin in origins_of(stored / "three")] == ["finish", None, "finish"]
    captrans("ensemble", stored / "run", stored / "run", "-o", ensemble)
    assert [origin["picked"] for origin in origins_of(ensemble)] == [None, None]


def test_stored_data_still_trains(stored, system):
    joint = system(data=stored / "data")
    before = joint.model.captioner.encoder.projection.weight.clone()
    joint.update(joint.batches()[0])
    assert not torch.equal(before, joint.model.captioner.encoder.projection.weight)


def test_a_stored_feature_store_knows_its_photos(stored, captrans):
    result = captrans("features", stored / "test-0000.png", "-o", stored / "data/features0.h5", "--encoder", "pixels")
    assert "0 photos encoded, 1 known" in result.stdout


@pytest.mark.parametrize("name", ["run/run.json", "run/manifest.json", "data/manifest.json", "run/checkpoint_best.pt"])
def test_a_newer_format_is_refused(stored, captrans, name):
    path = stored / name
    if path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    else:
        state = torch.load(path)
        state["cfg"]["model"]["format_version"] = 2
        torch.save(state, path)
    assert (
        f"{path}: a newer release" in captrans("evaluate", stored / "run", "--data", stored / "data", status=2).stderr
    )


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def test_a_checkpoint_runs_no_code(stored):
    path = stored / "run/checkpoint_best.pt"
    torch.save(torch.load(path) | {"args": Trap(stored / "marker")}, path)
    with pytest.raises(UserError, match="cannot read this as a checkpoint"):
        Captioner.load(stored / "run")
    assert not (stored / "marker").exists()


def test_a_checkpoints_user_dir_is_not_imported(stored):
    (stored / "plugin").mkdir()
    (stored / "plugin/__init__.py").write_text("raise SystemExit('imported')")
    state = torch.load(stored / "run/checkpoint_best.pt")
    state["cfg"]["common"]["user_dir"] = str(stored / "plugin")
    torch.save(state, stored / "run/checkpoint_best.pt")
    assert Captioner.load(stored / "run").caption([stored / "test-0000.png"])[0].caption


def test_a_store_that_points_into_another_file_is_refused(stored):
    shutil.copy(stored / "data/features0.h5", stored / "linked.h5")
    with h5py.File(stored / "linked.h5", "r+") as file:
        del file["features"]
        file["features"] = h5py.ExternalLink(str(stored / "data/features0.h5"), "features")
    with pytest.raises(UserError, match="lies in another file"):
        FeatureStore(stored / "linked.h5")


@pytest.mark.parametrize("language", ["de", "nl"])
@pytest.mark.parametrize("model", ["run", "bundle"])
def test_a_stored_model_of_two_targets_gives_the_captions_that_it_gave(
    captrans, monkeypatch, tmp_path, model, language
):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    monkeypatch.setenv("PATH", "")
    stored = Path(shutil.copytree(Path(__file__).parent / "stored" / "v2", tmp_path / "v2"))
    expected = json.loads((stored / "captions.json").read_text(encoding="utf-8"))[language]
    options = "--data", stored / "data", "--split", "test", "--lang", language, "-o", stored / "now.jsonl"
    captrans("evaluate", stored / model, *options)
    now = json.loads((stored / "now.jsonl").read_text(encoding="utf-8").splitlines()[0])
    assert (now["caption"], now["score"]) == (expected["caption"], pytest.approx(expected["score"], abs=0.01))
