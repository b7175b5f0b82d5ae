from collections import Counter
from dataclasses import replace

import pytest
import torch
from fairseq.dataclass.configs import GenerationConfig
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.data.examples import tensors
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.models.stock import check_fits
from fairseq_captrans.models.targets import writing
from fairseq_captrans.models.translator import AttentionTranslator, TranslatorConfig
from fairseq_captrans.modules.network import last_tokens
from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.presets import PRESETS
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from tests.helpers import opinionated, same_weights
from tests.two_targets import CORPUS, DUTCH, write_two_targets

IN_THE_TARGET = "--caption-language target"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    corpus = write_two_targets(tmp_path_factory.mktemp("two"))
    prepare(corpus, corpus.parent / "data")
    return corpus.parent / "data"


def captions(trained, language, role="target"):
    text = trained.task.data.targets[language]
    source, lengths, _ = tensors(trained.epoch(split="valid").first_batch)
    with writing(trained.model.eval(), text):
        decoded = trained.model.decode(source, lengths, Search(min_length=3))
    return [text.ids_to_text(found.hypotheses[0].tokens, role) for found in decoded]


@pytest.mark.parametrize(("temperature", "dutch"), [(1, 10), (2, 17), (1000, 25)])
def test_the_temperature_evens_the_targets_out(system, data, temperature, dutch):
    trained = system("attention_captioner", f"{IN_THE_TARGET} --sampling-temperature {temperature}", data)
    symbols = trained.task.target_dictionary.symbols
    ends = Counter(symbols[end] for batch in trained.batches() for end in last_tokens(batch["target"]))
    assert ends == {"<2de>": 50 - dutch, "<2nl>": dutch}


def test_the_pivot_captions_count_once(system, data):
    assert sum(batch["nsentences"] for batch in system("attention_captioner", data=data).batches()) == 40 + 30


@pytest.mark.parametrize("flags", ["--captioner-tie-embeddings", "--captioner-network transformer"])
def test_a_target_is_written_in_its_own_words_alone_and_the_weights_come_back(system, data, flags):
    trained = system("attention_captioner", f"{IN_THE_TARGET} {flags}", data)
    before = {name: weight.clone() for name, weight in opinionated(trained.model).state_dict().items()}
    words = {code: set(" ".join(captions(trained, code)).replace(".", " ").split()) for code in ("de", "nl")}
    assert words["nl"] and words["nl"] <= set(DUTCH.values())
    assert words["de"] and not words["de"] & set(DUTCH.values()) - {"kleine"}
    assert same_weights(before, trained.model.state_dict())


def test_targets_with_the_same_words_are_told_apart(system, tmp_path):
    corpus = write_two_targets(tmp_path, lambda english, german: " ".join(reversed(german[:-1].split())) + ".")
    prepare(corpus, tmp_path / "data")
    flags = "--lr 2e-2 --translator-dropout 0 --translator-tie-embeddings"
    trained = system("attention_translator", flags, tmp_path / "data")
    for batch in trained.batches() * 12:
        trained.update(batch)
    assert {text.split()[0] for text in captions(trained, "de")} == {"Ein"}
    assert {text.split()[-1] for text in captions(trained, "nl")} == {"Ein."}


def test_validation_scores_each_target_and_their_mean(system, data):
    trained = system("attention_captioner", f"{IN_THE_TARGET} --lr 2e-2", data)
    for batch in trained.batches() * 15:
        trained.update(batch)
    for batch in trained.epoch(split="valid", batch_size=5).next_epoch_itr(shuffle=False):
        trained.task.valid_step(batch, trained.model, trained.criterion)
    trained.task.post_validate(trained.model, stats := {}, None)
    assert 0 < stats["cider_nl"] != stats["cider_de"] > 0
    assert stats["cider"] == pytest.approx((stats["cider_de"] + stats["cider_nl"]) / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("arch", "criterion"),
    [
        ("pivot_captioner", "joint_gumbel"),
        ("pivot_captioner", "marginal_likelihood"),
        ("language_pivot_captioner", "tied_embeddings"),
        ("sentence_autoencoder", "joint_gumbel"),
    ],
)
def test_every_loss_reaches_the_token_of_each_target(system, data, arch, criterion):
    trained = system(arch, f"--criterion {criterion}", data)
    trained.criterion(trained.model.train(), trained.batches()[0])[0].backward()
    ends = [own.end_of("target") for own in trained.task.data.targets.values()]
    assert trained.model.network.decoder.embedding.weight.grad[ends].any(dim=1).all()


def test_a_whole_reference_as_prefix_is_written_back(system, data):
    trained = system("attention_captioner", IN_THE_TARGET, data)
    trained.task.data = trained.task.data.targets["nl"]
    batch, models = trained.epoch(split="valid").first_batch, [trained.model.eval()]
    rows = last_tokens(batch["target"]) == trained.task.data.end_of("target")
    found = trained.task.build_generator(models, GenerationConfig()).generate(models, batch, batch["target"])
    written = {
        trained.task.data.ids_to_text(found[row][0]["tokens"].tolist(), "target") for row in torch.where(rows)[0]
    }
    assert written == set((data.parent / "valid.nl").read_text().splitlines())


def test_self_critical_training_is_refused(system, data):
    with pytest.raises(UserError, match="one target"):
        system("attention_captioner", f"{IN_THE_TARGET} --criterion self_critical", data)


def test_auto_tries_only_the_models_that_learn_every_target(data):
    def rivals(folder):
        return [stage.name for stage in plan(folder, read_manifest(folder), Settings(preset="tiny")) if stage.competes]

    (corpus := data.parent / "no-pairs.toml").write_text(CORPUS.replace('nl = "parallel.nl"\n', ""))
    prepare(corpus, no_pairs := data.parent / "no-pairs")
    assert rivals(data) == ["pipeline", "direct", "student", "finish"]
    assert rivals(no_pairs) == ["direct", "student", "finish"]
    with pytest.raises(UserError, match=r"For 'nl', it needs \[\[triplets\]\] or \[\[translations\]\]"):
        plan(no_pairs, read_manifest(no_pairs), Settings(method="pipeline"))


def test_validation_photos_that_the_targets_share_count_once(data, monkeypatch):
    monkeypatch.setitem(PRESETS, "tiny", replace(PRESETS["tiny"], photos_to_choose_on=9))
    *earlier, last = (stage for stage in plan(data, read_manifest(data), Settings(preset="tiny")) if stage.competes)
    assert last.margin == 0 and [stage.margin for stage in earlier] == pytest.approx([2 / 8**0.5] * 3)


@pytest.mark.parametrize(("method", "stage"), [("monolingual", "monolingual"), ("pipeline", "translator")])
def test_train_on_may_not_leave_a_target_unlearnt(data, method, stage):
    settings = Settings(method=method, fairseq_flags=["--train-on", "triplets"])
    with pytest.raises(UserError, match=f"the stage {stage} would learn nothing of 'nl'"):
        plan(data, read_manifest(data), settings)


def test_training_refuses_to_choose_a_target(system, data):
    with pytest.raises(UserError, match="--target-lang is for decoding"):
        system("attention_captioner", f"{IN_THE_TARGET} --target-lang nl", data)


def test_a_translator_from_the_stock_task_is_refused(data):
    text = DataFolder(data)
    sizes = zip(("encoder", "decoder"), map(len, text.dictionaries.values()), strict=True)
    weights = {f"translator.{side}.embedding.weight": torch.zeros(size, 1) for side, size in sizes}
    with pytest.raises(UserError, match="writes one target"):
        check_fits({"source_lang": "en", "target_lang": "de"}, weights, data / "nmt.pt", text)


def test_the_stock_task_is_refused(data):
    task = TranslationTask.setup_task(TranslationConfig(data=str(data), source_lang="en", target_lang="nl"))
    with pytest.raises(UserError, match="--task triplet_pair_caption"):
        AttentionTranslator.build_model(TranslatorConfig(translator_dim=8), task)
