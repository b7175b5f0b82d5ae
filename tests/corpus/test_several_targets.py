import json
import shutil

import pytest

from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import PHOTO_TO_TARGET
from fairseq_captrans.modules.symbols import UNK
from fairseq_captrans.stored.data_files import check_data
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.stored.seen_photos import photos_in
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.training.choice import validation_size
from tests.helpers import write_lines
from tests.two_targets import CORPUS, FEW, write_two_targets

PAIRS = 'en = "parallel.en"\nde = "parallel.de"\nnl = "parallel.nl"\n'


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_two_targets(tmp_path_factory.mktemp("two")).parent


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "corpus")


def prepared(folder, corpus=CORPUS):
    (folder / "corpus.toml").write_text(corpus, encoding="utf-8")
    prepare(folder / "corpus.toml", folder / "data")
    return DataFolder(folder / "data")


def sentences(data, table):
    column = data.text(data.manifest.tables[table], "target")
    return [data.ids_to_text(column[row].tolist(), "target") for row in range(len(column))]


@pytest.mark.parametrize("setting", ["", "bpe = { nl = 12 }\n"])
def test_each_target_has_its_own_rows_and_all_share_the_pivot_captions(folder, setting):
    german, dutch = prepared(folder, setting + CORPUS).targets.values()
    assert sentences(german, "triplets") == (folder / "train.de").read_text().splitlines()
    assert sentences(dutch, "target_captions") == (folder / "few.nl").read_text().splitlines()
    assert sentences(dutch, "test") == (folder / "test.nl").read_text().splitlines()
    assert (german.manifest.rows("target_captions"), dutch.manifest.rows("triplets")) == (0, 0)
    assert german.manifest.tables["pivot_captions"] == dutch.manifest.tables["pivot_captions"]
    pooled = german.manifest.pooled()
    assert (pooled.rows("pivot_captions"), pooled.rows("translations")) == (30, 120)
    assert german.dictionaries["target"].symbols == dutch.dictionaries["target"].symbols


def test_a_word_of_another_target_is_unknown(folder):
    write_lines(folder / "test.nl", *["Een Kreis"] * 6)
    dutch = prepared(folder).targets["nl"]
    assert dutch.text(dutch.manifest.tables["test"], "target")[0][1] == UNK


def test_pivot_words_are_not_counted_once_for_each_target(folder):
    write_lines(folder / "rare.tsv", "image\ten", "train-0000.png\tA zebra")
    data = prepared(folder, "min_count = { en = 2 }\n" + CORPUS + '\n[[captions]]\nen = "rare.tsv"\n')
    assert "zebra" not in data.dictionaries["pivot"]


def test_a_photo_that_one_target_holds_out_trains_no_other(folder):
    write_lines(folder / "more.tsv", "image\tnl", "train-0020.png\tEen ring", "train-0021.png\tEen cirkel")
    data = prepared(folder, CORPUS + '\n[test.more]\nnl = "more.tsv"\n')
    assert data.manifest.rows("triplets") == 38
    assert data.manifest.held_out_sets() == ["valid", "test"]
    held_out = photos_in(data.path, data.manifest, ["more"])
    assert len(held_out) == 2
    assert not held_out & photos_in(data.path, data.manifest)


def test_a_target_without_a_validation_set_gets_one_of_its_own_captions(folder):
    data = prepared(folder, CORPUS.replace('nl = "valid.nl"\n', ""))
    dutch = data.targets["nl"].manifest
    assert (data.manifest.rows("valid"), dutch.rows("valid"), dutch.rows("target_captions")) == (8, 2, FEW - 2)


def test_the_summary_tells_of_each_target(folder, captrans):
    said = captrans("prepare", folder / "corpus.toml", "-o", folder / "data").stdout
    assert said.index("== de") < said.index("triplets") < said.index("== nl") < said.index("target captions")
    assert json.loads((folder / "data/summary.json").read_text())["other_targets"]["nl"]["train"]["captions"] == FEW


def test_only_several_targets_need_the_newer_format(folder, tiny_data):
    folders = tiny_data, prepared(folder).path
    assert [json.loads((data / "manifest.json").read_text())["version"] for data in folders] == [1, 2]


def test_a_missing_file_of_the_second_target_is_found_before_training(folder):
    data = prepared(folder).path
    (data / "target_captions.nl.photos.npy").unlink()
    with pytest.raises(UserError, match="missing"):
        check_data(data, read_manifest(data))


@pytest.mark.parametrize(
    ("old", "new", "problem", "line"),
    [
        ('"nl"]', '"nl", "DE"]', "named twice", 2),
        ('"nl"]', '"nl", "en"]', "same language", 2),
        ('["de", "nl"]', "[]", "target cannot be", 2),
        ('"nl"]', '"nl", "cs"]', "no training section has 'cs' text", 2),
        ('de = "train.de"\n', "", "no 'de' or 'nl' text", 5),
        ("[valid]", "[[uncaptioned]]\n[valid]", "one target at a time", 22),
    ],
)
def test_a_mistake_is_refused_with_its_line(folder, old, new, problem, line):
    with pytest.raises(UserError, match=problem) as refusal:
        prepared(folder, CORPUS.replace(old, new))
    assert refusal.value.line == line


def test_a_command_for_one_target_says_so(folder, captrans):
    arguments = folder / "corpus.toml", "--teacher", "any", "-o", folder / "out.jsonl"
    assert "takes one target" in captrans("translate", *arguments, status=2).stderr


def test_one_text_is_not_taken_for_two_targets(folder):
    columns = [(folder / f"parallel.{code}").read_text().splitlines() for code in ("en", "de")]
    write_lines(folder / "pairs.tsv", *map("\t".join, zip(*columns, strict=True)))
    corpus = CORPUS.replace(PAIRS, 'en = "pairs.tsv"\nde = "pairs.tsv"\nnl = "pairs.tsv"\n')
    with pytest.raises(UserError, match=r"pairs\.tsv.*same text for 'de' and 'nl'"):
        prepared(folder, corpus)
    varieties = corpus.replace('"nl"]', '"de-CH"]').replace("nl =", "de-CH =")
    assert prepared(folder, varieties).targets["de-CH"].manifest.rows("translations") == 60


@pytest.mark.parametrize(("named", "dutch"), [('"de"', 0), ('["de", "nl"]', 60)])
def test_a_data_bin_serves_the_targets_that_it_has(folder, named, dutch):
    for target in ("de", "nl"):
        (folder / target).mkdir()
        for code in ("en", target):
            shutil.copy(folder / f"parallel.{code}", folder / target / f"train.{code}")
    data = prepared(folder, CORPUS.replace(PAIRS, f"data_bin = {named}\n"))
    assert [own.manifest.rows("translations") for own in data.targets.values()] == [60, dutch]
    with pytest.raises(UserError, match="there is no train"):
        prepared(folder, CORPUS.replace(PAIRS, 'data_bin = "photos"\n'))


@pytest.mark.parametrize("targets", ['["de", "nl"]', '["nl", "de"]'])
def test_no_photo_is_set_aside_to_choose_the_model_that_another_target_tests_it_on(folder, targets):
    for ending in ("txt", "nl"):
        parts = [(folder / f"{name}.{ending}").read_text().splitlines() for name in ("train", "valid", "test")]
        write_lines(folder / f"few.{ending}", *parts[0][:6], *parts[1], *parts[2])
    corpus = CORPUS.replace('nl = "valid.nl"\n', "").replace('nl = "test.nl"\n', "").replace('["de", "nl"]', targets)
    data = prepared(folder, corpus)
    assert data.targets["nl"].manifest.held_out_sets() == ["valid", "test"]
    assert not photos_in(data.path, data.manifest, ["valid"]) & photos_in(data.path, data.manifest, ["test"])


def test_a_missing_set_is_refused_with_the_target_that_lacks_it(folder):
    dutch = prepared(folder, CORPUS.replace('nl = "test.nl"\n', "")).targets["nl"]
    with pytest.raises(UserError, match="no held-out set 'test' in 'nl'"):
        dutch.held_out_table("test", PHOTO_TO_TARGET)


def test_the_pivot_captioner_is_said_to_be_chosen_on_the_first_targets_photos(folder):
    data = prepared(folder, CORPUS.replace('nl = "valid.nl"\n', "").replace('["de", "nl"]', '["nl", "de"]'))
    assert validation_size(data.manifest, "captioner") == f"{data.manifest.rows('valid_captions')} photos"
    assert validation_size(data.manifest, "pipeline") == "8 photos"
