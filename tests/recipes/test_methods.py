from dataclasses import replace
from itertools import product

import pytest
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from fairseq_captrans import register
from fairseq_captrans.recipes import methods
from fairseq_captrans.recipes.methods import METHODS
from fairseq_captrans.recipes.presets import PRESETS
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError


def plan(data, manifest=None, **settings):
    """Each stage's flags as fairseq understands them."""
    register()
    stages = methods.plan(data, manifest or read_manifest(data), Settings(**{"method": "joint"} | settings))
    return {s.name: options.parse_args_and_arch(options.get_training_parser(), [str(data), *s.flags]) for s in stages}


@pytest.mark.slow
def test_the_paper_preset_has_the_papers_values(tiny_data):
    stages = plan(tiny_data, preset="paper")
    assert [stage.lr for stage in stages.values()] == [[4e-4], [4e-4], [4e-5]]
    assert {(s.batch_size, s.max_epoch, s.patience, s.valid_beam) for s in stages.values()} == {(32, 50, 20, 3)}
    joint = stages["joint"]
    assert (joint.joint_weight, joint.caption_weight, joint.translation_weight) == (1, 0.8, 0.8)
    model = convert_namespace_to_omegaconf(joint).model
    assert (joint.gumbel_temperature, model.captioner_dim, model.translator_dropout) == (0.5, 512, 0.5)
    assert (joint.label_smoothing, joint.max_translation_pairs, joint.triplet_repeats) == (0, 0, 1)


@pytest.mark.parametrize(("method", "preset"), [*product(METHODS, ["default"]), *product(["language-pivot"], PRESETS)])
def test_every_stage_is_capped_and_chooses_by_the_highest_cider(tiny_data, method, preset):
    for stage in plan(tiny_data, method=method, preset=preset, max_epoch=1).values():
        assert stage.max_epoch == 1 or stage.max_update == 1
        assert (stage.best_checkpoint_metric, stage.maximize_best_checkpoint_metric) == ("cider", True)


def test_the_users_flags_win_reach_the_stages_they_fit_and_move_the_schedule(tiny_data):
    stages = plan(tiny_data, max_epoch=2, fairseq_flags=["--translator-dim", "24", "--batch-size", "10"])
    assert stages["translator"].translator_dim == 24
    assert int(stages["captioner"].total_num_update) == 2 * 13 + 1


@pytest.mark.parametrize(("flags", "epochs", "updates"), [("--max-epoch 70", 70, 140), ("--max-update 7", 4, 7)])
def test_the_schedule_lasts_as_long_as_the_user_trains(tiny_data, flags, epochs, updates):
    stage = plan(tiny_data, method="monolingual", fairseq_flags=flags.split())["monolingual"]
    assert (stage.max_epoch, int(stage.total_num_update)) == (epochs, updates + 1)


def test_several_ranks_share_the_presets_batch(tiny_data):
    assert plan(tiny_data, preset="paper", ranks=4)["joint"].batch_size == 8


def test_a_method_without_its_data_is_refused_before_any_stage(tiny_data):
    manifest = read_manifest(tiny_data)
    pairs_only = replace(
        manifest, tables={name: table for name, table in manifest.tables.items() if name != "triplets"}
    )
    with pytest.raises(
        UserError,
        match=r"joint cannot train on this data\n.*this data allows --method auto or pipeline or language-pivot or",
    ):
        plan(tiny_data, pairs_only, method="joint")


def flags_by_stage(data, method, flags, manifest=None):
    stages = methods.plan(data, manifest or read_manifest(data), Settings(method=method, fairseq_flags=flags.split()))
    return {stage.name: " ".join(stage.flags) for stage in stages}


def test_the_joint_stages_options_leave_the_parts_equal_so_that_they_can_be_shared(tiny_data):
    plain = flags_by_stage(tiny_data, "joint", "")
    varied = flags_by_stage(tiny_data, "joint", "--caption-weight 0 --gumbel-scale=0.3 joint: --lr 0.5")
    assert [name for name in plain if plain[name] != varied[name]] == ["joint"]
    assert "--caption-weight 0" in varied["joint"]
    assert flags_by_stage(tiny_data, "cycle-attention", "--cycle-norm l1")["captioner"] == plain["captioner"]


def test_a_stages_own_flag_wins_wherever_it_stands_and_a_presets_can_be_taken_away(tiny_data):
    stages = flags_by_stage(tiny_data, "pipeline", "translator: --seed 3 all: --seed 2 --without label-smoothing")
    assert ["--seed 3" in flags for flags in stages.values()] == [False, True, False]
    assert not any("--label-smoothing" in flags or "--seed 1" in flags for flags in stages.values())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cycle-weight 1", "--cycle-weight concerns none of the stages captioner, translator, joint"),
        ("jiont: --lr 1", "no stage 'jiont'"),
        ("--without label_smoothing", "no stage has such a flag"),
        ("0.1 --lr", "follows no flag"),
        ("--batch-size many", "cannot be many"),
        ("--train-on photos", "cannot be photos"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(tiny_data, flags, message):
    with pytest.raises(UserError, match=message):
        flags_by_stage(tiny_data, "joint", flags)


@pytest.mark.parametrize(
    ("train_on", "updates"), [("pairs", [9, 12, 1]), ("triplets", [4, 12, 1]), ("all", [13, 24, 1])]
)
def test_the_schedule_fits_the_data_that_is_trained_on(tiny_data, train_on, updates):
    settings = Settings(method="pipeline", max_epoch=1, fairseq_flags=["--batch-size", "10", "--train-on", train_on])
    assert [stage.updates for stage in methods.plan(tiny_data, read_manifest(tiny_data), settings)] == updates


def test_the_autoencoder_is_trained_only_for_a_second_tie_that_has_text(tiny_data):
    assert "autoencoder" in flags_by_stage(tiny_data, "language-pivot", "")
    assert "autoencoder" not in flags_by_stage(tiny_data, "language-pivot", "--target-tie-weight 0.0")
    manifest = read_manifest(tiny_data)
    pairs = replace(manifest, tables={name: table for name, table in manifest.tables.items() if name != "triplets"})
    stages = flags_by_stage(tiny_data, "language-pivot", "", pairs)
    assert list(stages) == ["captioner", "translator", "ties"]
    assert "--target-tie-weight 0 " in stages["ties"]


@pytest.mark.parametrize(
    ("photos", "flags", "interval"),
    [(99, "", 1), (100, "--epoch-size 256", 2), (1000, "", 5), (1000, "--max-epoch 19", 1), (1000, "--patience 3", 1)],
)
def test_short_epochs_beside_many_validation_photos_are_validated_less_often(tiny_data, photos, flags, interval):
    manifest = read_manifest(tiny_data)
    manifest = replace(manifest, tables=manifest.tables | {"valid": replace(manifest.tables["valid"], rows=photos)})
    stage = plan(tiny_data, manifest, method="monolingual", fairseq_flags=flags.split())["monolingual"]
    assert (stage.validate_interval, stage.save_interval) == (interval, interval)
    assert stage.max_update == (
        int(stage.total_num_update) - 1 if interval > 1 else 0
    )  # which validates the last epoch too
