from dataclasses import replace

import pytest
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from fairseq_captrans import register
from fairseq_captrans.corpus.manifest import read_manifest
from fairseq_captrans.errors import UserError
from fairseq_captrans.recipes.methods import METHODS, Planner, Settings
from fairseq_captrans.recipes.presets import PRESETS


def plan(data, manifest=None, **settings):
    """Each stage's flags as fairseq understands them."""
    register()
    stages = Planner(data, manifest or read_manifest(data), Settings(**settings)).stages()
    return {s.name: options.parse_args_and_arch(options.get_training_parser(), [str(data), *s.flags]) for s in stages}


def test_the_paper_preset_has_the_papers_values(tiny_data):
    stages = plan(tiny_data, preset="paper")
    assert [stage.lr for stage in stages.values()] == [[4e-4], [4e-4], [4e-5]]
    assert {(s.batch_size, s.max_epoch, s.patience, s.valid_beam) for s in stages.values()} == {(32, 50, 20, 3)}
    joint = stages["joint"]
    assert (joint.joint_weight, joint.caption_weight, joint.translation_weight) == (1, 0.8, 0.8)
    model = convert_namespace_to_omegaconf(joint).model
    assert (joint.gumbel_temperature, model.captioner_dim, model.translator_dropout) == (0.5, 512, 0.5)
    assert (joint.label_smoothing, joint.max_translation_pairs, joint.triplet_repeats) == (0, 0, 1)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("method", METHODS)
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
    with pytest.raises(UserError, match=r"joint cannot train on this data\n.*this data allows --method pipeline\."):
        plan(tiny_data, pairs_only, method="joint")
