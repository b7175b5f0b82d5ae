"""Which network the captioner is when the user does not say."""

from dataclasses import replace

import pytest

from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.presets import PRESETS
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.run_folder import in_any_order
from tests.helpers import with_rows

TRANSFORMER = "--captioner-network transformer"


def planned(data, rows, flags="", **settings):
    stages = plan(data, with_rows(data, **rows), Settings(fairseq_flags=flags.split(), **settings))
    return {stage.name: in_any_order(stage.flags) for stage in stages}


@pytest.mark.parametrize(
    ("rows", "settings", "is_transformer"),
    [
        ({"target_captions": 999}, {}, True),
        ({"target_captions": 1000}, {}, False),
        ({"target_captions": 300, "translated_captions": 26_000}, {}, True),
        ({"translated_captions": 300}, {}, False),
        ({"triplets": 300}, {}, True),
        ({"triplets": 300, "pivot_captions": 30_000}, {}, False),
        ({"triplets": 300, "pivot_captions": 30_000}, {"method": "monolingual"}, True),
        ({"triplets": 300}, {"method": "joint"}, False),
        ({"triplets": 300}, {"preset": "paper"}, False),
    ],
)
def test_few_captions_get_what_asking_for_a_transformer_gives(tiny_data, rows, settings, is_transformer):
    usual, asked = (planned(tiny_data, rows, flags, **settings) for flags in ("", TRANSFORMER))
    assert (usual == asked) == is_transformer


@pytest.mark.parametrize(
    ("flags", "is_transformer"),
    [
        ("--captioner-network recurrent", False),
        ("--captioner-dim 250", False),
        ("--without captioner-query-new-state", False),
        ("monolingual: --finetune-from-model old.pt", False),
        ("--arch my_captioner", False),
        ("--captioner-dropout 0.3 --lr 1e-4", True),
    ],
)
def test_flags_that_may_be_meant_for_a_recurrent_captioner_keep_it(tiny_data, flags, is_transformer):
    stages = planned(tiny_data, {"target_captions": 300}, flags, method="monolingual")
    assert ("transformer" in str(stages)) == is_transformer


def draw_the_line_at(monkeypatch, captions):
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], transformer_below=captions))


@pytest.mark.parametrize(("network", "line", "rate"), [("recurrent", 10**6, "0.0015"), ("transformer", 0, "0.001")])
def test_a_run_from_an_old_model_has_the_settings_of_that_ones_network(
    scripted, tmp_path, monkeypatch, network, line, rate
):
    draw_the_line_at(monkeypatch, line)
    scripted(tmp_path / "old", f"--captioner-network {network}", preset="default")
    student = scripted(tmp_path / "new", preset="default", old_run=tmp_path / "old")["student"]
    assert f"--lr {rate} " in student
    assert (TRANSFORMER in student) == (network == "transformer")


@pytest.mark.parametrize(("flags", "is_reused"), [("", False), ("--captioner-network recurrent", True)])
def test_a_recurrent_run_gives_its_stages_only_to_a_recurrent_one(scripted, tmp_path, monkeypatch, flags, is_reused):
    draw_the_line_at(monkeypatch, 0)
    scripted(tmp_path / "old", preset="default")
    draw_the_line_at(monkeypatch, 10**6)
    trained = scripted(tmp_path / "new", flags, preset="default", reuse=[tmp_path / "old"])
    assert ("captioner" not in trained, "translator" not in trained) == (is_reused, True)


def test_a_run_that_began_recurrent_stays_so(scripted, tmp_path, monkeypatch, capsys):
    draw_the_line_at(monkeypatch, 0)
    scripted(tmp_path / "run", preset="default", stop_at="student")
    draw_the_line_at(monkeypatch, 10**6)
    assert TRANSFORMER not in scripted(tmp_path / "run", preset="default")["student"]
    assert "is a Transformer" not in capsys.readouterr().err
    assert TRANSFORMER in scripted(tmp_path / "new", preset="default")["student"]
    assert "the captioner is a Transformer" in capsys.readouterr().err
