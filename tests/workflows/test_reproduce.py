import json
import shutil
import sys
from dataclasses import replace

import pytest

from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.presets import PRESETS
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.report.curves import read_curves
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.workflows.reproduce import lay_out
from fairseq_captrans.workflows.table_file import built_in_tables, read_table
from tests.helpers import ROOT, run, same_weights, weights, write_lines

PLUGIN = ROOT / "examples" / "plugin" / "regions_in_context"
TABLE = """
[[rows]]
name = "cycle"
method = "cycle-attention"
flags = "--captioner-dim 16 --valid-subset valid,train_sample"

[[rows]]
name = "ties"
method = "language-pivot"

[[rows]]
name = "mine"
method = "monolingual"
flags = "--arch context_captioner --criterion coverage"
"""


@pytest.fixture(scope="module")
def corpus(tiny_data):
    return tiny_data.parent / "corpus.toml"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def reproduce(corpus, work, captrans):
    table = write_lines(work / "table.toml", TABLE)
    options = "--preset", "tiny", "--max-epoch", 1, "--user-dir", PLUGIN, "--format", "json"
    return lambda *more, **expected: captrans("reproduce", table, corpus, work, *options, *more, **expected)


@pytest.fixture(scope="module")
def finished(reproduce):
    return reproduce()


@pytest.mark.slow
def test_a_table_is_trained_and_compared_and_the_same_command_trains_nothing_more(reproduce, finished, work):
    rows = json.loads(finished.stdout)["rows"]
    assert [(row["label"], len(row["runs"])) for row in rows] == [("cycle", 1), ("ties", 1), ("mine", 1)]
    assert "training sample" in read_curves(work / "runs/cycle-seed1")["dual"][-1].lines
    again = reproduce()
    assert (again.stdout, again.stderr.count("finished already")) == (finished.stdout, 7)


@pytest.mark.slow
def test_each_stage_starts_from_its_parts_and_logs_its_own_losses(finished, work):
    def stage(name, inner):
        return work / "runs" / f"{name}-seed1" / "stages" / inner

    captioner, dual = (weights(stage("cycle", name) / "checkpoint_best.pt") for name in ("captioner", "dual"))
    assert same_weights(captioner, {name: dual[name] for name in captioner})
    assert "train_cycle_loss" in (stage("cycle", "dual") / "train.log").read_text()
    assert "train_coverage_loss" in (stage("mine", "monolingual") / "train.log").read_text()
    log = (stage("ties", "ties") / "train.log").read_text()
    assert all(f"the {part} starts from" in log for part in ("captioner", "translator", "autoencoder"))
    assert "train_pivot_tie_loss" in log
    assert "train_target_tie_loss" in log


@pytest.mark.slow
def test_a_new_row_takes_the_stages_that_others_have_trained(finished, corpus, work, captrans):
    table = write_lines(work / "more.toml", '[[rows]]\nname = "again"\nmethod = "language-pivot"')
    log = captrans("reproduce", table, corpus, work, "--preset", "tiny", "--max-epoch", 1).stderr
    assert log.count("taken from") == 4


@pytest.mark.parametrize("name", ["cycle", "ties"])
@pytest.mark.slow
def test_fairseq_generate_decodes_these_systems_as_evaluate_does(finished, work, captrans, name):
    folder = work / "runs" / f"{name}-seed1"
    plugin = "--user-dir", "fairseq_captrans", "--task", "triplet_pair_caption", "--beam", 3, "--gen-subset", "valid"
    output = run("fairseq-generate", work / "data/corpus", *plugin, "--path", folder / "checkpoint_best.pt").stdout
    captrans("evaluate", folder, "-o", work / f"{name}.jsonl")
    for row, result in enumerate(map(json.loads, (work / f"{name}.jsonl").read_text().splitlines())):
        assert f"PIVOT-{row}\t{result['pivot']}\n" in output
        assert any(line.startswith(f"D-{row}\t") and line.endswith(result["caption"]) for line in output.splitlines())


@pytest.mark.slow
def test_a_plugins_architecture_loads_only_when_the_plugin_is_named(finished, work, monkeypatch, captrans):
    from fairseq.models import ARCH_MODEL_REGISTRY

    assert "regions_in_context" in sys.modules
    monkeypatch.delitem(ARCH_MODEL_REGISTRY, "context_captioner")
    refusal = captrans("evaluate", work / "runs/mine-seed1", "--beam", 2, status=2).stderr
    assert "give --user-dir" in refusal


def experiments(corpus, work, table, *, flags="", **options):
    return lay_out(read_table(table), corpus, work, Settings(fairseq_flags=flags.split()), split="valid", **options)


def distinct_stages(laid_out, name):
    stages = (stage for one in laid_out for stage in plan(one.data, read_manifest(one.data), one.settings))
    return len({tuple(stage.flags) for stage in stages if stage.name == name})


@pytest.mark.parametrize(
    ("table", "shared", "runs", "captioners", "translators"),
    [
        ("wu", [], 13, 5, 5),
        ("wu", ["captioner"], 13, 3, 5),
        ("wu", ["captioner", "translator"], 11, 3, 3),
        ("ablation", [], 12, 3, 3),
        ("weights", [], 17, 1, 1),
        ("gu", [], 4, 1, 1),
    ],
)
@pytest.mark.slow
def test_the_built_in_tables_train_what_they_share_once(corpus, work, table, shared, runs, captioners, translators):
    assert table in built_in_tables()
    laid_out = experiments(corpus, work, table, shared_stages=shared)
    counts = len(laid_out), distinct_stages(laid_out, "captioner"), distinct_stages(laid_out, "translator")
    assert counts == (runs, captioners, translators)


@pytest.mark.slow
def test_the_flickr_tables_that_share_a_working_folder_mean_one_thing_by_a_name():
    files = [file for file in (ROOT / "examples/flickr10k").glob("*.toml") if "[[rows]]" in file.read_text()]
    tables = ["wu", "ablation", "weights", *(str(file) for file in files if file.stem not in ("chinese", "gu-trials"))]
    meanings = {}
    for row in (row for table in tables for row in read_table(table)):
        meaning = row.method, row.flags, row.corpus
        assert meanings.setdefault(row.name, meaning) == meaning, row.name
    assert {"auto", "joint", "auto-300"} <= meanings.keys()


def test_flags_for_a_whole_table_reach_the_rows_they_concern_and_must_concern_one(corpus, work):
    flags = {one.run.name: one.settings.fairseq_flags for one in experiments(corpus, work, "wu", flags="dual: --lr 1")}
    assert flags["dual-attention-seed1"] == ["dual:", "--lr", "1", "all:"]
    assert flags["pipeline-pairs-seed1"] == ["--train-on", "pairs"]
    with pytest.raises(UserError, match="--pivot-tie-weight concerns none"):
        experiments(corpus, work, "wu", flags="--pivot-tie-weight 1")


def last_stages(laid_out):
    return {one.run.name: " ".join(plan(one.data, read_manifest(one.data), one.settings)[-1].flags) for one in laid_out}


@pytest.mark.slow
def test_flags_for_a_whole_table_do_not_undo_what_makes_a_row(corpus, work):
    flags = last_stages(experiments(corpus, work, "ablation", flags="joint: --joint-weight 0.3"))
    assert "--joint-weight 0.3" in flags["joint-seed1"]
    assert "--joint-weight 0.3" not in flags["no-joint-loss-seed1"]

    common = "--cycle-weight 7 --caption-weight 0.4 --without translator-tie-embeddings"
    flags, plain = (last_stages(experiments(corpus, work, "wu", flags=words)) for words in (common, ""))
    assert flags["dual-attention-seed1"] == plain["dual-attention-seed1"]
    assert "--caption-weight 0 --cycle-weight 7" in flags["cycle-attention-seed1"]
    with pytest.raises(UserError, match="all of a row's runs the same"):
        experiments(corpus, work, "wu", flags="--seed 5")


@pytest.mark.slow
def test_a_run_from_before_a_change_is_refused_and_one_with_equal_stages_is_kept(reproduce, finished, monkeypatch):
    assert reproduce("--share", "captioner").stderr.count("finished already") == 7
    monkeypatch.setitem(PRESETS, "tiny", replace(PRESETS["tiny"], cycle_weight=2))
    assert "cycle-seed1: this run has other flags" in reproduce(status=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        """\"--adam-betas '(0.9, 0.98)' --lr 1\"""",
        """\'\'\'\n--adam-betas "(0.9, 0.98)"  # as usual\n--lr 1\n\'\'\'""",
        '["--adam-betas", "(0.9, 0.98)", "--lr 1"]',
    ],
)
def test_flags_are_a_line_or_a_list(tmp_path, flags):
    table = write_lines(tmp_path / "table.toml", "[[rows]]", 'name = "a"', 'method = "joint"', f"flags = {flags}")
    assert read_table(str(table))[0].flags == ["--adam-betas", "(0.9, 0.98)", "--lr", "1"]


@pytest.mark.slow
def test_a_changed_corpus_is_not_taken_for_the_prepared_one(corpus, tmp_path):
    folder = shutil.copytree(corpus.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("data"))
    experiments(folder / "corpus.toml", tmp_path, "gu")
    write_lines(folder / "corpus.toml", "min_count = 2", corpus.read_text())
    with pytest.raises(UserError, match="Use a new working folder"):
        experiments(folder / "corpus.toml", tmp_path, "gu")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('name = "../up"', "line 2: a row needs a name"),
        ('name = "a"\nmethod = "jiont"', "line 3: method cannot be 'jiont'"),
        ('name = "a"\nmethod = "joint"\n[[rows]]\nname = "a"\nmethod = "joint"', "line 5: two rows are named 'a'"),
        ('name = "monolingual"', "line 1: this row has no method"),
        ('name = "a"\nflags = "--lr \'1"', "line 3: cannot read these flags"),
        ('name = "a"\nseed = 3', "line 3: unknown key 'seed'"),
    ],
)
def test_a_faulty_table_is_refused_at_its_line(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        read_table(str(write_lines(tmp_path / "table.toml", "[[rows]]", row)))
