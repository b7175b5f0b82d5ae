"""Transformers as the parts of every system."""

import shutil

import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator

from fairseq_captrans import Captioner
from fairseq_captrans.data.examples import tensors
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.modules.symbols import BOS
from fairseq_captrans.modules.transformer import TransformerDecoder
from fairseq_captrans.recipes.methods import METHODS, plan
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.workflows.table_file import read_table
from tests.helpers import ROOT, opinionated, same_weights, save_part, with_rows

CAPTIONER = "--captioner-network transformer --captioner-layers 2 --captioner-tie-embeddings"
TRANSLATOR = "--translator-network transformer --translator-layers 1 --translator-encoder-layers 1"
JOINT_ALONE = "--caption-weight 0 --translation-weight 0"


@pytest.mark.parametrize(
    ("arch", "flags"),
    [
        ("pivot_captioner", f"{CAPTIONER} {JOINT_ALONE}"),
        ("pivot_captioner", f"{TRANSLATOR} {JOINT_ALONE}"),
        ("pivot_captioner", f"{CAPTIONER} {TRANSLATOR} {JOINT_ALONE} --precision bf16"),
        (
            "pivot_captioner",
            f"{CAPTIONER} {TRANSLATOR} {JOINT_ALONE} --criterion marginal_likelihood --marginal-pivots 2",
        ),
        ("pivot_captioner", f"{CAPTIONER} {TRANSLATOR} {JOINT_ALONE} --criterion marginal_likelihood"),
        ("attention_captioner", f"{CAPTIONER} --criterion self_critical"),
        ("dual_attention_captioner", f"{CAPTIONER} --cycle-weight 1"),
        ("language_pivot_captioner", f"{CAPTIONER} {TRANSLATOR} --captioner-one-vector --criterion tied_embeddings"),
    ],
)
def test_every_loss_reaches_every_weight_and_the_model_decodes(system, arch, flags):
    trained = system(arch, flags)
    assert any(isinstance(module, TransformerDecoder) for module in trained.model.modules())
    trained.update(trained.batches()[0])
    unreached = [name for name, own in trained.model.named_parameters() if own.requires_grad and own.grad is None]
    assert not unreached
    batch = trained.epoch(split="valid").first_batch
    assert trained.task.valid_step(batch, trained.model, trained.criterion)[0].isfinite()


def test_a_system_takes_each_parts_network_from_its_checkpoint(system, tmp_path, caplog):
    captioner, translator = system("attention_captioner", CAPTIONER), system("attention_translator")
    files = save_part(captioner, tmp_path / "c.pt"), save_part(translator, tmp_path / "t.pt")
    joint = system(flags="--captioner-checkpoint {} --translator-checkpoint {} ".format(*files) + TRANSLATOR)
    assert same_weights(joint.model.captioner.state_dict(), captioner.model.captioner.state_dict())
    assert same_weights(joint.model.translator.state_dict(), translator.model.translator.state_dict())
    assert "t.pt is recurrent, and stays so despite --translator-network" in caplog.text


def test_fairseqs_generator_finds_what_our_search_finds(system):
    built = system("attention_translator", TRANSLATOR)
    model, batch = opinionated(built.model).eval(), built.epoch(split="valid").first_batch
    generator = SequenceGenerator([model], built.task.target_dictionary, beam_size=3, max_len_b=6, unk_penalty=1e9)
    with torch.no_grad():
        model.network.decoder.output.bias[BOS] = -100  # fairseq would let it through
    ours = [found.hypotheses[0].tokens for found in model.decode(*tensors(batch)[:2], Search(max_length=6))]
    assert [best["tokens"].tolist() for best, *_ in generator.generate([model], batch)] == ours


def test_a_bundle_of_a_mixed_ensemble_captions_with_attention(system, captrans, tiny_data, tmp_path):
    runs = [shutil.copytree(tiny_data, tmp_path / name) for name in ("transformers", "recurrent")]
    for run, flags in zip(runs, (f"{CAPTIONER} {TRANSLATOR}", ""), strict=True):
        save_part(system(flags=flags), run / "checkpoint_best.pt")
    captrans("ensemble", *runs, "-o", tmp_path / "both")
    captrans("export", tmp_path / "both", "-o", tmp_path / "bundle")
    photos = sorted((tiny_data.parent / "photos").rglob("*.png"))[:2]
    of_run, of_bundle = (Captioner.load(tmp_path / name).caption(photos, attention=True) for name in ("both", "bundle"))
    assert [found.n_best for found in of_run] == [found.n_best for found in of_bundle]
    assert of_bundle[0].attention.to_regions.sum(axis=1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--captioner-heads 3", "16 cannot be divided among 3 heads"), ("--captioner-layers 0", "layers cannot be 0")],
)
def test_a_shape_that_cannot_be_is_refused(system, flags, message):
    with pytest.raises(UserError, match=message):
        system("attention_captioner", f"{CAPTIONER} {flags}")


@pytest.mark.parametrize("method", METHODS)
def test_the_preset_has_other_settings_for_the_part_that_is_a_transformer(tiny_data, method):
    usual, changed = (
        plan(tiny_data, read_manifest(tiny_data), Settings(method=method, fairseq_flags=flags))
        for flags in (["--captioner-network", network] for network in ("recurrent", "transformer"))
    )
    assert changed[0].options.warmup_updates > usual[0].options.warmup_updates
    for before, after in zip(usual, changed, strict=True):
        assert ("transformer" in after.flags) == bool(after.options.captioner_layers) == ("captioner" in after.holds)
        assert "captioner" in after.holds or after == before


def test_every_row_of_the_comparison_can_be_planned(tiny_data):
    for row in read_table(str(ROOT / "examples" / "flickr10k" / "networks.toml")):
        manifest = with_rows(tiny_data, triplets=300 if row.corpus else 3000)
        stages = plan(tiny_data, manifest, Settings(method=row.method, fairseq_flags=row.flags))
        assert any("transformer" in stage.flags for stage in stages) == ("transformer" in row.name)
