"""fairseq's own commands, with the plugin."""

import json
import math
import re
import shutil
import statistics

import pytest
import torch
from fairseq.data import Dictionary
from fairseq.dataclass.configs import GenerationConfig
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from PIL import Image

from fairseq_captrans import Captioner, UserError
from fairseq_captrans.tasks import interactive
from fairseq_captrans.vision.pixels import PixelEncoder
from tests.helpers import STORED, run

PLUGIN = ("--user-dir", "fairseq_captrans")
TASK = (*PLUGIN, "--task", "triplet_pair_caption")


def lines(output, kind):
    """The text of each line of a kind, such as "D", in the order of the ids."""
    found = re.findall(rf"^{kind}-(\d+)\t(?:\S+\t)?(.*)$", output, re.MULTILINE)
    return [text for _, text in sorted(found, key=lambda pair: int(pair[0]))]


@pytest.mark.slow
def test_the_two_commands_of_the_manual_run_as_written(tiny_data, tmp_path):
    """Only the number of updates is lower."""
    training = "--arch pivot_captioner --criterion joint_gumbel --optimizer adam --lr 4e-4 --batch-size 32"
    trained = run("fairseq-train", tiny_data, *TASK, *training.split(), "--max-update", 3, "--save-dir", tmp_path)
    log = trained.stdout + trained.stderr
    losses = [float(loss) for loss in re.findall(r"'valid' subset \| loss ([\d.]+) .* cider [\d.]+", log)]
    assert len(losses) == 2
    assert torch.load(tmp_path / "checkpoint_best.pt")["extra_state"]["val_loss"] == min(losses)
    output = run("fairseq-generate", tiny_data, *TASK, "--path", tmp_path / "checkpoint_best.pt", "--beam", 3).stdout
    assert len(lines(output, "H")) == len(lines(output, "D")) == len(lines(output, "PIVOT")) == 6


def test_generate_prints_what_evaluate_scores(demo, captrans, tmp_path):
    output = run("fairseq-generate", demo.data, *TASK, "--path", demo.run / "checkpoint_best.pt", "--beam", 3).stdout
    captrans("evaluate", demo.run, "--split", "test", "-o", tmp_path / "test.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "test.jsonl").read_text().splitlines()]
    assert lines(output, "D") == [row["caption"] for row in rows]
    assert lines(output, "PIVOT") == [row["pivot"] for row in rows]
    assert lines(output, "T") == (demo.folder / "test.de").read_text().splitlines()


def test_generate_finds_out_that_a_captioner_writes_the_pivot(demo):
    output = run(
        "fairseq-generate", demo.data, *TASK, "--path", demo.run / "stages/captioner/checkpoint_best.pt"
    ).stdout
    assert all(re.fullmatch(r"A .* is .*\.", caption) for caption in lines(output, "D"))
    assert (len(lines(output, "D")), lines(output, "PIVOT")) == (200, [])


def test_a_reference_that_the_search_finds_is_scored_as_the_search_scored_it(demo, captrans, tmp_path):
    arguments = "--path", demo.run / "checkpoint_best.pt", "--score-reference"
    output = run("fairseq-generate", demo.data, *TASK, *arguments).stdout
    scores = {int(row): float(score) for row, score in re.findall(r"^H-(\d+)\t(\S+)", output, re.MULTILINE)}
    captrans("evaluate", demo.run, "--split", "test", "-o", tmp_path / "test.jsonl")
    found = map(json.loads, (tmp_path / "test.jsonl").read_text().splitlines())
    gaps = [
        abs(scores[row] * math.log(2) - result["score"])
        for row, (result, reference) in enumerate(zip(found, lines(output, "T"), strict=True))
        if result["caption"] == reference
    ]
    assert len(gaps) > 20
    assert statistics.median(gaps) < 0.01  # in bf16, the search may now and then take another pivot


@pytest.mark.slow
def test_the_translator_trains_under_the_stock_task_and_both_searches_agree(tiny_data, tmp_path):
    model = "--arch attention_translator --translator-dim 24 --translator-dropout 0"
    training = "--criterion label_smoothed_cross_entropy --optimizer adam --lr 2e-2 --batch-size 16 --max-epoch 3"
    stock = (*PLUGIN, "--task", "translation")
    run("fairseq-train", tiny_data, *stock, *model.split(), *training.split(), "--save-dir", tmp_path)
    search = ("--path", tmp_path / "checkpoint_best.pt", "--gen-subset", "valid", "--beam", 3, "--nbest", 3)
    theirs = run("fairseq-generate", tiny_data, *stock, *search, "--unkpen", "inf", "--max-len-b", 20).stdout
    results = ("--results-path", tmp_path, "--precision", "fp32")
    run("fairseq-generate", tiny_data, *TASK, *search, "--max-len-b", 20, *results)
    assert lines((tmp_path / "generate-valid.txt").read_text(), "H") == lines(theirs, "H")
    assert len(set(lines(theirs, "H"))) > 6


def test_a_users_error_has_no_traceback(demo):
    arguments = "--path", demo.run / "checkpoint_best.pt", "--match-source-len"
    result = run("fairseq-generate", demo.data, *TASK, *arguments, status=2)
    assert "error: --match-source-len does not apply" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("arch", ["attention_captioner", "pivot_captioner"])
@pytest.mark.slow
def test_a_captioner_under_fairseqs_default_task_names_the_missing_flag(system, arch):
    model, task = system(arch).model, TranslationTask(TranslationConfig(), Dictionary(), Dictionary())
    with pytest.raises(UserError, match="Add --task triplet_pair_caption"):
        model.build_model(model.cfg, task)


def test_generate_honours_no_repeat_ngram_size(system):
    def repeats(size):
        options = GenerationConfig(beam=2, min_len=12, no_repeat_ngram_size=size)
        found = trained.task.build_generator(models, options).generate(models, trained.epoch(split="valid").first_batch)
        return any(len(best["tokens"].unique()) < len(best["tokens"]) for best, *_ in found)

    trained = system("attention_captioner")
    models = [trained.model.eval()]
    assert (repeats(0), repeats(1)) == (True, False)


@pytest.mark.slow
def test_interactive_captions_the_photos_that_it_is_sent(tmp_path):
    Image.open(STORED / "test-0000.png").rotate(180).save(tmp_path / "turned over.png")
    photos = [STORED / "test-0000.png", tmp_path / "turned over.png", tmp_path / "turned over.png"]
    model = (STORED / "run", *TASK, "--path", STORED / "run/checkpoint_best.pt", "--beam", 3)
    sent = "".join(f"{photo}\n" for photo in photos)
    output = run("fairseq-interactive", *model, "--buffer-size", 2, "--batch-size", 2, stdin=sent).stdout
    expected = Captioner.load(STORED / "run").caption(photos)
    assert expected[0].pivot != expected[1].pivot
    assert lines(output, "D") == [result.caption for result in expected]
    assert lines(output, "PIVOT") == [result.pivot for result in expected]


def test_an_empty_line_is_refused_as_such(system):
    task = system("pivot_captioner", data=STORED / "data").task
    with pytest.raises(UserError, match="an empty line names no photo"):
        task.get_interactive_tokens_and_lengths([str(STORED / "test-0000.png"), ""], None)


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_interactive_in_fp32_encodes_photos_exactly(system, monkeypatch, precision):
    asked = []
    monkeypatch.setattr(interactive, "load_encoder", lambda _, precision: asked.append(precision) or PixelEncoder())
    task = system("pivot_captioner", f"--precision {precision}", data=STORED / "data").task
    task.get_interactive_tokens_and_lengths([str(STORED / "test-0000.png")], None)
    assert asked == [precision]


def test_a_translator_reads_typed_sentences_as_it_read_its_training_text(system):
    task = system("attention_translator", data=STORED / "data").task
    table = task.data.manifest.tables["test"]
    typed = [references[0] for references in task.data.references(table, "pivot")]
    tokens, _ = task.get_interactive_tokens_and_lengths(typed, None)
    assert [one.tolist() for one in tokens] == [task.data.text(table, "pivot")[row].tolist() for row in range(3)]


@pytest.mark.slow
def test_validate_gives_the_loss_and_the_cider_of_each_set(captrans, tmp_path):
    model = shutil.copytree(STORED / "run", tmp_path / "run")
    options = ("--path", model / "checkpoint_best.pt", "--batch-size", 2, "--valid-subset", "valid,test")
    result = run("fairseq-validate", STORED / "data", *TASK, *options)
    found = dict(re.findall(r"on '(\w+)' subset \| loss [\d.]+ .*cider ([\d.]+)", result.stdout + result.stderr))
    for split in ("valid", "test"):
        scores = json.loads(captrans("evaluate", model, "--data", STORED / "data", "--split", split, "--json").stdout)
        assert float(found[split]) == pytest.approx(scores["CIDEr"], abs=0.01)
