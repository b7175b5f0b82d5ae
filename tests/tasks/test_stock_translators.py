"""Checkpoints of fairseq's own `transformer` and `lstm`, against fairseq's own models and generator."""

import re
import shutil
from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fairseq import models
from fairseq.data import Dictionary
from fairseq.sequence_generator import SequenceGenerator
from torch.testing import assert_close

from fairseq_captrans.data.examples import tensors
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.export.graph.building import search_graph
from fairseq_captrans.models.checkpoints import read_checkpoint, read_part
from fairseq_captrans.modules.network import shift_right
from fairseq_captrans.modules.symbols import BOS, PAD
from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.runtime import open_session
from tests.helpers import run, same_weights, save_part

TRANSFORMER = {"arch": "transformer_tiny", "encoder_embed_dim": 16, "encoder_ffn_embed_dim": 24}
LSTM = {"arch": "lstm", "encoder_embed_dim": 12, "decoder_embed_dim": 12, "decoder_out_embed_dim": 12}
VARIANTS = {
    "transformer": TRANSFORMER,
    "transformer with every option": TRANSFORMER
    | dict.fromkeys(["encoder_normalize_before", "decoder_normalize_before", "encoder_learned_pos"], True)
    | dict.fromkeys(["decoder_learned_pos", "layernorm_embedding", "share_decoder_input_output_embed"], True)
    | {"no_scale_embedding": True, "activation_fn": "gelu", "decoder_embed_dim": 12, "decoder_attention_heads": 3},
    "transformer without positions": TRANSFORMER | {"no_token_positional_embeddings": True},
    "lstm": LSTM | {"share_decoder_input_output_embed": True},
    "deep lstm": LSTM
    | {"encoder_bidirectional": True, "encoder_layers": 2, "decoder_layers": 2, "decoder_hidden_size": 10},
    "lstm without attention": LSTM | {"decoder_attention": "0"},
}


@pytest.fixture
def stock(tiny_data, tmp_path):
    """Saves what fairseq's trainer would, with weights that are far from their start."""

    def build(options=TRANSFORMER, *, data=tiny_data, task=None, extra=None):
        source, target = (Dictionary.load(str(data / f"dict.{code}.txt")) for code in ("en", "de"))
        args = Namespace(**options, criterion="cross_entropy")
        torch.manual_seed(0)
        model = models.build_model(args, SimpleNamespace(source_dictionary=source, target_dictionary=target))
        with torch.no_grad():
            for parameter in model.parameters():
                parameter += 0.3 * torch.randn_like(parameter)
        task = {"_name": "translation", "data": str(data), "source_lang": "en", "target_lang": "de"} | (task or {})
        state = {"args": None, "cfg": {"model": args, "task": task}, "model": model.state_dict()}
        torch.save(state | {"extra_state": extra or {"_bleu_counts": np.arange(4), "bleu": np.float64(1)}}, path)
        return SimpleNamespace(model=model.eval(), path=path, state=state, target=target)

    path = tmp_path / "stock.pt"
    return build


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_translates_as_fairseq_does(stock, system, variant):
    theirs = stock(VARIANTS[variant])
    ours = system("attention_translator", f"--translator-checkpoint {theirs.path}")
    source, lengths, target = tensors(ours.epoch(split="valid").first_batch)
    order = lengths.argsort(descending=True)  # as fairseq's task batches them, with the padding on the left
    source, lengths, target = source[order], lengths[order], target[order]
    assert lengths[0] > lengths[-1]
    net_input = {"src_tokens": source.gather(1, (source != PAD).int().argsort(stable=True)), "src_lengths": lengths}

    model, real = ours.model.eval(), target != PAD
    expected = theirs.model(**net_input, prev_output_tokens=shift_right(target))[0]
    assert_close(model.logits(source, lengths, shift_right(target))[real], expected[real], atol=1e-4, rtol=1e-4)

    generator = SequenceGenerator([theirs.model], theirs.target, beam_size=3, max_len_b=8, unk_penalty=1e9)
    generator.token_indices_to_suppress = torch.tensor([BOS])  # only random weights would write it
    with model.autocast("auto"):
        found = model.decode(source, lengths, Search(max_length=8))
    for own, (best, *_) in zip(found, generator.generate([], {"net_input": net_input}), strict=True):
        assert own.hypotheses[0].tokens == best["tokens"].tolist()
        assert own.hypotheses[0].score == pytest.approx(float(best["score"]), abs=1e-4)


@pytest.mark.parametrize("variant", ["transformer", "deep lstm"])
def test_the_joint_loss_passes_through_it_and_the_result_needs_the_file_no_more(stock, system, tmp_path, variant):
    path = stock(VARIANTS[variant]).path
    joint = system(flags=f"--translator-checkpoint {path} --caption-weight 0 --translation-weight 0 --precision bf16")
    joint.update(joint.batches()[0])
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in joint.model.parameters())
    assert joint.model.captioner.encoder.projection.weight.grad.any()
    path.unlink()
    again = system("attention_translator", f"--translator-checkpoint {save_part(joint, tmp_path / 'joint.pt')}")
    assert same_weights(again.model.translator.state_dict(), joint.model.translator.state_dict())


@pytest.mark.slow
def test_a_pipeline_with_an_lstm_is_exported_to_onnx(stock, system, tmp_path):
    model = system(flags=f"--translator-checkpoint {stock(VARIANTS['deep lstm']).path}").model
    model.freeze()
    photo = torch.randn(1, 16, model.cfg.feature_dim)
    (tmp_path / "search.onnx").write_bytes(search_graph(model.systems, photo[0]).SerializeToString())
    session = open_session(tmp_path / "search.onnx")
    for length in (1, 12):  # of the pivot too
        options = {"beam_size": 3, "min_length": length, "max_length": length, "length_penalty": 1.0}
        options |= {"ban_repeats": False, "ban_unfinished": False}
        [expected] = model.decode(photo, torch.tensor([16]), Search(**options))
        inputs = {name: np.array(value) for name, value in options.items()}
        [scores] = session.run(["scores"], {"features": photo[0].numpy()} | inputs)
        assert scores.tolist() == pytest.approx([one.score for one in expected.hypotheses], abs=0.01)


def test_as_a_teacher_it_gives_its_own_translations(stock, system):
    path = stock().path
    student = system("attention_captioner", f"--caption-language target --teacher-checkpoint {path} --precision auto")
    taught, data = student.task._teach(student.task.data), student.task.data
    caption = data.text(data.manifest.tables["pivot_captions"], "pivot")[0]
    teacher = system("attention_translator", f"--translator-checkpoint {path}").model.eval()
    translation = taught.text[0][None].long()
    scores = teacher.network.log_probabilities(caption[None].long(), torch.tensor([len(caption)]), translation)
    assert taught.scores[0] == pytest.approx(scores.mean().item(), abs=1e-4)


@pytest.mark.slow
def test_what_fairseq_train_saves_is_read(system, tiny_data, tmp_path):
    flags = "-s en -t de -a transformer_tiny --optimizer adam --lr 1e-3 --batch-size 32 --max-update 1 --num-workers 0"
    run("fairseq-train", tiny_data, "--save-dir", tmp_path, "--disable-validation", *flags.split())
    joint = system(flags=f"--translator-checkpoint {tmp_path / 'checkpoint_last.pt'}")
    saved = torch.load(tmp_path / "checkpoint_last.pt", weights_only=False)["model"]
    assert torch.equal(joint.model.translator.decoder.output.weight, saved["decoder.output_projection.weight"])


def test_a_checkpoint_of_an_older_fairseq_gives_the_same_weights(stock, tmp_path):
    today = stock()
    old = {}
    for name, weight in today.state["model"].items():
        norms = ["self_attn", *["encoder_attn"] * name.startswith("decoder"), "final"]
        for number, norm in enumerate(norms):
            name = name.replace(f"{norm}_layer_norm", f"layer_norms.{number}")
        if "q_proj" in name:
            three = [today.state["model"][name.replace("q_proj", f"{own}_proj")] for own in "qkv"]
            old[name.replace("q_proj.", "in_proj_")] = torch.cat(three)
        elif not re.search(r"[kv]_proj|layers\.\d\.\w+$", name):
            old[name.replace("output_projection.weight", "embed_out")] = weight
    args = Namespace(**vars(today.state["cfg"]["model"]), task="translation")
    torch.save({"args": args, "model": old}, tmp_path / "old.pt")
    expected, found = (read_part(path, "translator") for path in (today.path, tmp_path / "old.pt"))
    assert same_weights(found.weights, expected.weights)
    assert found.cfg["model"] == expected.cfg["model"]


def test_the_file_format_of_an_old_torch_is_read_or_its_conversion_is_given(stock, tmp_path):
    today, old = stock(), tmp_path / "old.pt"
    torch.save(today.state, old, _use_new_zipfile_serialization=False)
    try:
        found = read_part(old, "translator")
    except UserError as error:  # the newest torches
        conversion = error.remedy.partition(": ")[2].rstrip(".")
        exec(conversion, {"torch": torch, "FILE": old, "NEW_FILE": tmp_path / "new.pt"})
        found = read_part(tmp_path / "new.pt", "translator")
    assert same_weights(found.weights, read_part(today.path, "translator").weights)


def test_no_code_in_the_file_is_run(stock, system, tmp_path):
    marker = tmp_path / "ran"

    class Opens:
        def __reduce__(self):
            return open, (str(marker), "w")

    with pytest.raises(UserError, match=r"it holds \S*open, and loading that could run code"):
        read_part(stock(extra=Opens()).path, "translator")
    saved = stock()
    saved.state["cfg"]["model"].encoder_xformers_att_config = f"open({str(marker)!r}, 'w')"  # fairseq would eval it
    torch.save(saved.state, saved.path)
    system(flags=f"--translator-checkpoint {saved.path}")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("options", "task", "message"),
    [
        (TRANSFORMER | {"cross_self_attention": True}, {}, "has --cross-self-attention"),
        (TRANSFORMER | {"decoder_output_dim": 8}, {}, "has the weights decoder.project_out_dim.weight"),
        (LSTM, {"_name": "translation_multi_simple_epoch"}, "is of `--arch lstm --task translation_multi"),
        (LSTM, {"source_lang": "de", "target_lang": "en"}, "translates 'de' to 'en', not 'en' to 'de'"),
    ],
)
def test_what_would_translate_otherwise_is_refused(stock, system, options, task, message):
    with pytest.raises(UserError, match=message):
        system(flags=f"--translator-checkpoint {stock(options, task=task).path}")


def test_it_is_no_whole_model(stock):
    with pytest.raises(UserError, match="Give it to --translator-checkpoint"):
        read_checkpoint(stock().path)


def test_its_dictionaries_are_checked_as_far_as_they_can_be_found(stock, system, tiny_data, tmp_path, caplog):
    other = shutil.copytree(tiny_data, tmp_path / "bin")
    lines = (other / "dict.de.txt").read_text().splitlines(keepends=True)
    (other / "dict.de.txt").write_text("".join(lines[1:]))
    with pytest.raises(UserError, match=f"target dictionary of {len(lines) + 3} tokens.*\n.*adopt_dictionaries"):
        system(flags=f"--translator-checkpoint {stock(data=other).path}")
    (other / "dict.de.txt").write_text("".join(reversed(lines)))
    flags = f"--translator-checkpoint {stock(data=other).path}"
    with pytest.raises(UserError, match="another target dictionary"):
        system(flags=flags)
    (other / "dict.de.txt").unlink()
    system(flags=flags)
    assert "only the size of the target dictionary is checked" in caplog.text
    (tmp_path / "dict.de.txt").write_text("".join(reversed(lines)))
    with pytest.raises(UserError, match="another target dictionary"):
        system(flags=flags)


@pytest.mark.parametrize("method", ["auto", "pipeline", "joint", "translate-train", "language-pivot"])
def test_captrans_train_tries_it_first_and_trains_it_only_when_told(tiny_data, method):
    given, tuned = (
        plan(tiny_data, read_manifest(tiny_data), Settings(method=method, preset="tiny", fairseq_flags=words.split()))
        for words in ("--translator-checkpoint stock.pt", "translator: --translator-checkpoint stock.pt")
    )
    assert (given[0].name, given[0].learns, given[0].options.lr) == ("translator", False, 0)
    assert not any(stage.options.max_caption_tokens for stage in given)
    assert (tuned[1].name, tuned[1].learns) == ("translator", True)
    assert [stage.name for stage in tuned if "stock.pt" in stage.flags] == ["translator"]
