import json
import re
from dataclasses import replace

import pytest
import torch

from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.recipes import methods
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.events import read_figures
from fairseq_captrans.stored.manifest import DRAFTS, read_manifest
from fairseq_captrans.stored.run_folder import stage_result
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.training import runner
from fairseq_captrans.training.continuation import starting_models
from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.workflows.demo.corpus import Sizes, write_corpus
from tests.helpers import same_weights, weights, with_rows


@pytest.mark.parametrize(
    ("tables", "stages"),
    [
        ("triplets pivot_captions", "captioner translator pipeline direct student finish self-critical"),
        ("triplets translations", "captioner translator pipeline direct self-critical"),
        ("pivot_captions translations", "captioner translator pipeline student self-critical"),
        (
            "pivot_captions target_captions translations",
            "captioner translator pipeline adapted direct student finish self-critical",
        ),
        ("triplets target_captions", "captioner translator pipeline direct self-critical"),
        ("pivot_captions target_captions", "captioner direct self-critical"),
        ("target_captions translations", "monolingual self-critical"),
        ("triplets pivot_captions translated_captions", "captioner direct student finish self-critical"),
        ("translated_captions", "student self-critical"),
    ],
)
def test_the_stages_follow_the_kinds_of_data(tiny_data, tables, stages):
    planned = methods.plan(tiny_data, having(tiny_data, tables), Settings(preset="tiny"))
    assert [stage.name for stage in planned] == [*stages.split(), "blend"]
    given, taught = "translated_captions" in tables, "student" in stages and "translated_captions" not in tables
    assert ("--use-translated-captions" in planned[-1].flags, "teacher" in planned[-1].starts) == (given, taught)


def having(data, tables):
    return with_rows(data, **dict.fromkeys([*tables.split(), "valid"], read_manifest(data).rows("triplets")))


@pytest.mark.parametrize(("scores", "teacher"), [({"adapted": 9}, "adapted"), ({"pipeline": 9}, "pipeline")])
def test_captions_without_a_pivot_adapt_the_translator_and_the_better_one_teaches(
    scripted, tmp_path, monkeypatch, scores, teacher
):
    tables = "pivot_captions target_captions translations"
    monkeypatch.setattr(runner, "read_manifest", lambda data: having(data, tables))
    commands = scripted(tmp_path, **scores)
    assert "--marginal-pivots 8 --marginal-choice draw" in commands["adapted"]
    assert "--max-translation-pairs 15000" in commands["translator"]
    assert f"--teacher-checkpoint={tmp_path}/stages/{teacher}/" in commands["student"]
    assert torch.load(tmp_path / "checkpoint_best.pt")["stage"] == teacher


def test_pivot_captions_alone_are_refused(tiny_data):
    with pytest.raises(UserError, match="It needs captions in the target, or"):
        methods.plan(tiny_data, having(tiny_data, "pivot_captions"), Settings())


@pytest.mark.parametrize(
    ("scores", "start", "picked"),
    [
        ({"captioner": 99, "translator": 99, "student": 5, "self_critical": 9, "blend": 6}, "student", "blend"),
        ({"direct": 5, "finish": 5, "blend": 5}, "direct", "direct"),
        ({"finish": 100, "blend": 102}, "finish", "finish"),
        ({"finish": 100, "blend": 104}, "finish", "blend"),
        ({"direct": 100, "finish": 101}, "finish", "finish"),
        ({"pipeline": 9, "finish": 5}, "finish", "pipeline"),
    ],
)
def test_the_best_model_is_kept_and_of_equal_ones_the_simplest(scripted, tmp_path, scores, start, picked):
    commands = scripted(tmp_path, **scores)
    assert f"--captioner-checkpoint={tmp_path}/stages/{start}/checkpoint_best.pt" in commands["self-critical"]
    assert f"--blend-checkpoint={tmp_path}/stages/direct/checkpoint_best.pt" in commands["blend"]
    assert torch.load(tmp_path / "checkpoint_best.pt")["stage"] == picked
    assert json.loads((tmp_path / "choice.json").read_text())["picked"] == picked


@pytest.mark.parametrize(
    ("scores", "picked"),
    [({"direct": 14, "finish": 10}, "finish"), ({"direct": 15, "finish": 10}, "direct"), ({"pipeline": 0}, "finish")],
)
def test_twenty_photos_choose_no_epoch_and_overrule_the_last_stage_only_by_far(scripted, tmp_path, scores, picked):
    commands = scripted(tmp_path, preset="default", **scores)
    assert json.loads((tmp_path / "choice.json").read_text())["picked"] == picked
    assert list(commands)[-1] == "finish"
    epochs = re.search(r"--max-epoch (\d+)", commands["student"])[1]
    assert f"--validate-interval {epochs} " in commands["student"]
    assert "--validate-interval" not in commands["captioner"]


def test_only_autos_rivals_ban_repeats_so_that_it_shares_its_parts_with_the_papers_systems(tiny_data):
    manifest = with_rows(tiny_data, triplets=3000, pivot_captions=30_000)
    auto, pipeline = (methods.plan(tiny_data, manifest, Settings(method=m)) for m in ("auto", "pipeline"))
    assert [stage.name for stage in auto if "--ban-repeats" in stage.flags] == [
        "pipeline",
        "direct",
        "student",
        "finish",
        "self-critical",
        "blend",
    ]
    assert auto[:2] == pipeline[:2]
    assert "--ban-repeats" not in pipeline[2].flags


def test_a_stage_is_not_reused_if_any_stage_before_it_differs(scripted, tmp_path):
    scripted(tmp_path / "first")
    trained = scripted(tmp_path / "second", "--translator-dropout 0", reuse=[tmp_path / "first"])
    assert list(trained) == ["translator", "pipeline", "student", "finish", "self-critical", "blend"]


def test_under_from_the_parts_go_on_from_the_old_parts_and_the_target_captioners_from_the_old_model(scripted, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    scripted(old, finish=9)
    commands = scripted(new, old_run=old)
    for part in ("captioner", "translator"):
        assert f"--start-from={new}/start/stages/{part} " in commands[part]
        assert torch.load(new / "start/stages" / part / "checkpoint_best.pt")["stage"] == part
    assert f"--start-from={new}/start --teacher-checkpoint={new}/stages/translator/" in commands["student"]
    assert "--start-from" not in commands["finish"]

    (old / "members.json").touch()
    with pytest.raises(UserError, match="an ensemble cannot be trained on"):
        scripted(tmp_path / "third", old_run=old)


@pytest.mark.parametrize(
    ("had", "has", "first"),
    [
        ("target_captions", "target_captions pivot_captions", "captioner"),
        ("target_captions pivot_captions", "target_captions pivot_captions", "captioner direct"),
        ("target_captions", "target_captions pivot_captions translations", "captioner translator direct student"),
    ],
)
def test_under_from_new_pivot_captions_always_reach_a_target_captioner(tiny_data, tmp_path, had, has, first):
    torch.save({"cfg": {"model": {"caption_language": "target"}}}, tmp_path / "checkpoint_best.pt")
    having(tiny_data, had).write(tmp_path)
    new = having(tiny_data, has)
    assert list(starting_models(tmp_path, new, methods.plan(tiny_data, new, Settings()))) == first.split()


def test_a_criterion_for_all_stages_leaves_the_reward_in_place(tiny_data):
    stages = methods.plan(
        tiny_data, read_manifest(tiny_data), Settings(preset="tiny", fairseq_flags=["--criterion", "mine"])
    )
    assert [stage.name for stage in stages if "mine" not in stage.flags] == ["self-critical"]


def test_a_stage_that_would_have_nothing_to_learn_is_refused_before_any_trains(tiny_data):
    with pytest.raises(UserError, match="leaves the stage direct nothing to learn from"):
        methods.plan(tiny_data, read_manifest(tiny_data), Settings(fairseq_flags=["--train-on", "pairs"]))


def test_the_user_is_told_of_parallel_text_that_no_stage_learns_from(
    scripted, tiny_data, tmp_path, monkeypatch, capsys
):
    scripted(tmp_path / "all")
    assert "no stage learns" not in capsys.readouterr().err
    monkeypatch.setattr(runner, "read_manifest", lambda data: having(data, "target_captions translations"))
    scripted(tmp_path / "some")
    assert "no stage learns from [[translations]]" in capsys.readouterr().err

    drafted = having(tiny_data, "translated_captions translations")  # the pairs were fitted to photos
    drafted = replace(drafted, files=[*drafted.files, DRAFTS])
    monkeypatch.setattr(runner, "read_manifest", lambda data: drafted)
    monkeypatch.setattr(runner, "check_data", lambda data, manifest: None)
    scripted(tmp_path / "drafted")
    assert "no stage learns" not in capsys.readouterr().err


@pytest.mark.slow
def test_auto_is_the_default_trains_every_stage_as_planned_and_says_what_it_picked(tiny_data, captrans, tmp_path):
    said = captrans("train", tiny_data, "-o", tmp_path, "--preset", "tiny", "--max-epoch", 1)
    assert said.stderr.count("validation CIDEr") == 8
    assert '"what": "translating"' in (tmp_path / "stages/student/events.jsonl").read_text()
    choice = json.loads((tmp_path / "choice.json").read_text())
    assert f"Picked the model of the stage {choice['picked']}" in said.stdout
    scores = choice["valid_cider"] | {"blend": choice["valid_cider"]["blend"] / 1.03}
    assert scores[choice["picked"]] == max(scores.values())
    assert same_weights(
        *(weights(tmp_path / name / "checkpoint_best.pt") for name in ("", f"stages/{choice['picked']}"))
    )
    for stage in methods.plan(tiny_data, read_manifest(tiny_data), Settings(preset="tiny", max_epoch=1)):
        [valid] = [event for event in read_figures(tmp_path / "stages" / stage.name) if event["tag"] == "valid"]
        assert (valid["epoch"], valid["updates"]) == (1, stage.updates)
        assert valid["figures"]["cider"] == stage_result(tmp_path, stage.name)["valid_cider"]


@pytest.mark.slow
def test_auto_trains_on_target_captions_that_have_no_pivot(captrans, tmp_path):
    corpus = write_corpus(tmp_path, Sizes(triplets=40, captions=60, translations=60, valid=10, test=2))
    corpus.write_text(corpus.read_text().replace("[[triplets]]", "[[captions]]").replace('en = "train.en"\n', ""))
    extract_features([tmp_path / "photos"], tmp_path / "features.h5", "pixels")
    prepare(corpus, tmp_path / "data")
    captrans("train", tmp_path / "data", "-o", tmp_path / "run", "--preset", "tiny", "--max-epoch", 1)
    before, after = (weights(tmp_path / f"run/stages/{name}/checkpoint_best.pt") for name in ("pipeline", "adapted"))
    assert any(name.startswith("translator.") and not torch.equal(after[name], before[name]) for name in before)
    assert "adapted" in json.loads((tmp_path / "run/choice.json").read_text())["valid_cider"]
