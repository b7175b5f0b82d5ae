import json
import os
import shutil

import numpy as np
import pytest

from fairseq_captrans.corpus import binarize, catalog, tables, tokenize
from fairseq_captrans.corpus.summary import describe
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.store import StoredPhoto, write_store
from tests.helpers import run, write_photo


def test_every_table_holds_its_text_beside_its_photos(project):
    project.prepare()
    summary = json.loads((project.data / "summary.json").read_text())
    assert summary["train"] == {"triplets": 3, "captions": 3, "translations": 3}
    assert project.sentences("triplets", "target") == ["Ein Hund läuft.", "Eine Katze schläft.", "Ein Hund schläft."]
    assert project.photo_names("triplets") == ["0.png", "1.png", "2.png"]
    assert project.sentences("pivot_captions", "pivot") == ["A bird sings.", "A bird.", "A horse runs."]
    assert project.photo_names("pivot_captions") == ["3.png", "3.png", "4.png"]
    data = DataFolder(project.data)
    references = data.references(data.manifest.tables["valid"], "target")
    assert references == [["Ein Zebra läuft.", "Ein Tier rennt."], ["Eine Kuh."]]


@pytest.mark.slow
def test_the_binary_files_are_those_of_fairseq_preprocess(project):
    project.settings["text"] = '"paper"'
    project.prepare()
    pairs = "das parlament ist heute vertagt", "eine katze läuft", "ja"
    project.write("plain.de", "ein hund läuft", "eine katze schläft", "ein hund schläft", *pairs)
    paths = ["--trainpref", project.folder / "plain", "--srcdict", project.data / "dict.de.txt"]
    run("fairseq-preprocess", "--only-source", "-s", "de", *paths, "--destdir", project.folder / "stock")
    for suffix in ("bin", "idx"):
        stock = project.folder / "stock" / f"train.de-None.de.{suffix}"
        assert stock.read_bytes() == (project.data / f"train.en-de.de.{suffix}").read_bytes()


@pytest.mark.parametrize(("source", "known"), [("captions", False), ("all", True)])
def test_the_vocabulary_comes_from_the_chosen_text_and_never_from_held_out_text(project, source, known):
    project.settings["vocabulary"] = f'"{source}"'
    project.prepare()
    dictionaries = DataFolder(project.data).dictionaries
    assert ("Parlament" in dictionaries["target"]) == known
    assert "horse" in dictionaries["pivot"]
    assert "Zebra" not in dictionaries["target"]


def test_extra_words_come_from_the_pairs_most_like_the_captions(project, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.corpus.likeness.LIKEST_PAIRS", 2)
    project.write("pairs.en", "Parliament sits today.", "A bird sings.", "A bird runs.")
    project.write("pairs.de", "Parlament Parlament Parlament.", "Ein Vogel singt.", "Ein Vogel läuft.")
    project.settings["extra_words"] = 1
    project.prepare()
    dictionaries = DataFolder(project.data).dictionaries
    assert [word in dictionaries["target"] for word in ("Hund", "Vogel", "singt", "Parlament")] == [1, 1, 0, 0]
    assert "Parliament" not in dictionaries["pivot"]


def test_extra_words_rescue_one_that_is_too_rare_in_the_captions(project):
    project.write("pairs.de", "Das Parlament läuft.", "Eine Katze läuft.", "Ja.")
    project.settings |= {"extra_words": 100, "min_count": 3}
    project.prepare()
    assert "läuft" in DataFolder(project.data).dictionaries["target"]


def test_rare_words_become_unknown_in_the_language_that_asks_for_it(project):
    project.settings["min_count"] = "{ en = 2 }"
    summary = project.prepare()
    assert summary["tables"]["triplets"]["unknown_share"] == {"en": 1 / 12, "de": 0}


def test_bpe_spells_words_that_the_captions_lack(project):
    project.settings["bpe"] = 6
    project.write("pairs.de", "Eine Katze läuft.", "Ein Hund schlauft.", "Ja.")
    project.prepare()
    assert project.sentences("translations", "target")[1] == "Ein Hund schlauft."
    assert any(symbol.endswith("@@") for symbol in DataFolder(project.data).dictionaries["target"].symbols)


def test_what_is_dropped_is_counted_by_reason_and_the_rest_stays_aligned(project):
    project.settings |= {"min_pair_words": 2, "max_words": 3}
    project.write("train.de", "Ein Hund läuft.", "@@", "Ein Hund\rschläft.")
    summary = project.prepare()
    assert summary["tables"]["translations"]["dropped"] == {"more than 3 words": 1, "fewer than 2 words": 1}
    assert "1 dropped: no words" in describe(summary)
    assert project.photo_names("triplets") == ["0.png", "2.png"]
    assert project.sentences("triplets", "pivot") == ["A dog runs.", "A dog sleeps."]


def test_a_held_out_photo_is_dropped_from_training_by_name_content_or_flickr_id(project):
    shutil.copy(project.folder / "photos/7.png", project.folder / "photos/copy.png")
    write_photo(project.folder / "photos/6_693b08cb0e.png", 50)
    project.write_coco({name: ["A photo."] for name in ("3.png", "6.png", "copy.png", "6_693b08cb0e.png")})
    summary = project.prepare()
    assert summary["tables"]["pivot_captions"]["dropped"] == {"the photo is held out": 3}
    assert project.photo_names("pivot_captions") == ["3.png"]
    assert project.photo_names("valid") == ["6.png", "7.png"]


def test_held_out_sentences_in_training_text_are_counted(project):
    project.write("pairs.de", "ein tier RENNT", "Eine Katze läuft.", "Ja.")
    summary = project.prepare()
    assert summary["tables"]["translations"]["equal_to_a_held_out_sentence"] == 1
    assert "equal a validation or test sentence" in describe(summary)


def test_captions_in_two_languages_are_never_paired(project):
    project.sections = project.sections.replace("[[triplets]]", "[[captions]]")
    summary = project.prepare()
    assert summary["train"] == {"triplets": 0, "captions": 9, "translations": 3}
    assert project.photo_names("target_captions") == ["0.png", "1.png", "2.png"]


def test_without_pivot_references_the_parts_validate_on_data_set_aside(project):
    project.sections = project.sections.replace('en = "valid.en"\n', "")
    project.write_coco({f"{number}.png": ["A bird."] for number in (3, 4, 5)})
    project.write("pairs.en", *(f"Pair {number}" for number in range(10)))
    project.write("pairs.de", *(f"Paar {number}" for number in range(10)))
    summary = project.prepare()
    assert summary["held_out"] == {"valid": 2, "valid_captions": 2, "valid_translations": 2}
    assert summary["train"] == {"triplets": 3, "captions": 1, "translations": 8}
    assert not set(project.photo_names("valid_captions")) & set(project.photo_names("pivot_captions"))


def test_without_valid_photos_are_set_aside_whatever_the_order_of_the_rows(project):
    project.sections = project.sections[: project.sections.index("[[captions]]")]
    chosen = []
    for order in (range(8), range(7, -1, -1)):
        project.write("train.txt", *(f"{number}.png" for number in order))
        for language in ("en", "de"):
            project.write(f"train.{language}", *(f"{language} {number}" for number in order))
        project.prepare()
        chosen.append([set(project.photo_names(table)) for table in ("triplets", "valid", "test")])
    assert chosen[0] == chosen[1]
    assert [len(names) for names in chosen[0]] == [4, 2, 2]
    assert len(set.union(*chosen[0])) == 8


@pytest.mark.parametrize(
    ("photos", "kept", "set_aside", "warning"),
    [
        (1, 1, [], "1 photo has captions in 'de', and `captrans train` needs at least 4"),
        (3, 3, [], "3 photos have captions in 'de', and `captrans train` needs at least 4"),
        (4, 2, ["valid"], "4 photos have captions in 'de', and at least 8 are needed"),
        (5, 3, ["valid"], "5 photos have captions in 'de', and at least 8 are needed"),
        (7, 5, ["valid"], "7 photos have captions in 'de', and at least 8 are needed"),
        (8, 4, ["valid", "test"], None),
    ],
)
def test_most_of_a_few_captions_stay_in_training_and_the_number_needed_is_said(
    project, capsys, photos, kept, set_aside, warning
):
    project.sections = '[[triplets]]\nen = "t.csv"\nde = "t.csv"\n'
    project.write("t.csv", "image,en,de", *(f"{n}.png,A dog.,Ein Hund." for n in range(photos)))
    summary = project.prepare()
    assert (summary["train"]["triplets"], summary["set_aside"]) == (kept, set_aside)
    said = capsys.readouterr().err
    assert warning in said if warning else "warning" not in said


@pytest.mark.parametrize(("mode", "first"), [("natural", "Ta+kame 'uki."), ("paper", "ta+kame 'uki")])
def test_signs_that_are_letters_are_asked_for_and_then_kept(project, capsys, mode, first):
    project.settings["text"] = f'"{mode}"'
    project.write("train.de", "Ta+kame 'uki.", "P+ta ta+kame.", "Ne+ka.")
    project.write("train.en", "A dog's run.", "A cat.", "A dog.")
    project.prepare()
    assert 'letters = "+"' in capsys.readouterr().err
    assert read_manifest(project.data).letters == {}

    project.settings["letters"] = """\"+'\" """
    project.prepare()
    data = DataFolder(project.data)
    assert "letters" not in capsys.readouterr().err
    assert (data.manifest.letters_of("target"), data.manifest.letters_of("pivot")) == ("'+", "")
    assert {"ta+kame", "'uki"} <= set(data.dictionaries["target"].symbols)
    assert "dog's" not in data.dictionaries["pivot"]
    assert project.sentences("triplets", "target")[0] == first


def test_the_pair_in_the_captions_words_is_the_most_like_them(project):
    project.prepare()
    assert np.load(project.data / "translations.likeness.npy").argmax() == 1


@pytest.mark.slow
def test_worker_processes_write_what_one_process_does(project, monkeypatch):
    project.settings["bpe"] = 5
    project.write("pairs.en", *(f"A dog {number} {'runs ' * (number % 7)}" for number in range(60)))
    project.write("pairs.de", *(f"Ein Hund {'läuft ' * (number % 5)}" for number in range(60)))
    project.prepare()
    alone = read_manifest(project.data).fingerprint
    for module in (tokenize, binarize):
        monkeypatch.setattr(module, "ROWS_PER_CHUNK", 4)
    project.prepare()
    assert read_manifest(project.data).fingerprint == alone


def test_a_missing_photo_is_named_before_any_extraction(project, monkeypatch):
    monkeypatch.setattr(catalog, "update_store", None)
    project.write("train.txt", "0.png", "gone.png", "2.png")
    assert project.refusal().startswith("train.txt, line 2: there is no photo 'gone.png'")


def test_a_missing_photo_is_named_at_its_line_of_a_json_file(project):
    project.write_coco({"3.png": ["A bird."], "gone.png": ["A ghost."]})
    assert project.refusal().startswith("captions.json, line 9: there is no photo 'gone.png'")


def test_missing_photos_can_be_dropped_from_training_but_not_from_a_held_out_set(project):
    project.settings["missing_photos"] = '"drop"'
    project.write("train.txt", "0.png", "gone.png", "2.png")
    assert project.prepare()["tables"]["triplets"]["dropped"] == {"the photo is missing": 1}
    shutil.rmtree(project.data)
    project.write("valid.txt", "6.png", "lost.png")
    assert project.refusal().startswith("valid.txt, line 2: there is no photo 'lost.png'")


def test_files_of_unequal_length_are_refused(project):
    project.write("pairs.de", "Ja.")
    assert project.refusal().startswith("pairs.en, line 2: this file has 3 lines, but pairs.de has 1")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('images = "valid.txt"', 'imags = "valid.txt"', "line 19: unknown key 'imags'\nDid you mean 'images'?"),
        ('de = "pairs.de"', 'fr = "pairs.de"', "line 16: unknown key 'fr'"),
        ("[[captions]]", "[[caption]]", "line 11: unknown key 'caption'"),
        ("[[captions]]", "bpe = 100\n[[captions]]", "line 11: unknown key 'bpe'\nMove this setting to the top"),
        ("[[triplets]]", 'text = "lower"\n[[triplets]]', "line 6: text cannot be 'lower'"),
        ("[[triplets]]", 'min_count = "2"\n[[triplets]]', "line 6: min_count cannot be '2'"),
        ('"pairs.en"', '"nowhere.en"', "line 15: nowhere.en does not exist"),
        ('de = "train.de"', "", "line 6: this section has no 'de' text"),
        ('"train.txt"', "train.txt", "line 7: this is not valid TOML"),
    ],
)
def test_a_fault_in_corpus_toml_is_named_at_its_line(project, old, new, message):
    project.sections = project.sections.replace(old, new)
    assert project.refusal().startswith(f"corpus.toml, {message}")


def test_features_of_another_width_are_refused(project):
    for name, width in [("a.h5", 4), ("b.h5", 6)]:
        write_store(project.folder / name, "pixels", [StoredPhoto(name, "0" * 64, np.ones((2, width)))])
    project.settings["features"] = '["a.h5", "b.h5"]'
    assert project.refusal().startswith("b.h5: these features have width 6, but those of a.h5 have 4")


def test_a_failure_leaves_the_earlier_data_as_it_was(project, monkeypatch):
    project.prepare()
    before = {path.name: path.read_bytes() for path in project.data.iterdir()}
    project.settings["text"] = '"paper"'
    monkeypatch.setattr(tables, "likeness", None)
    with pytest.raises(TypeError):
        project.prepare()
    assert {path.name: path.read_bytes() for path in project.data.iterdir()} == before
    assert not list(project.folder.glob(".data.tmp"))


def test_preparing_again_mends_features_whose_damage_the_cache_shares(project):
    project.prepare()
    store = project.data / "features0.h5"
    os.truncate(store, store.stat().st_size // 2)
    project.prepare()
    assert project.photo_names("triplets") == ["0.png", "1.png", "2.png"]


def test_a_folder_with_other_files_is_not_replaced(project):
    project.prepare()
    (project.data / "thesis.tex").write_text("precious")
    with pytest.raises(UserError, match=r"holds 'thesis\.tex'"):
        project.prepare()
    assert (project.data / "thesis.tex").exists()


def test_a_target_that_is_split_into_characters_gets_room_for_the_pivot_captions_translations(project):
    project.settings |= {"target": '"th"', "text": '"paper"', "filter_pairs": "false"}
    project.sections = """
        [[captions]]
        en = "captions.json"
        [[translations]]
        en = "pairs.en"
        th = "pairs.th"
    """
    project.write_coco({f"{number}.png": ["A bird sings today."] for number in range(8)})
    project.write("pairs.en", *["A bird."] * 40)
    project.write("pairs.th", *["นกนกนกนกนก"] * 40)
    project.prepare()
    manifest = read_manifest(project.data)
    assert (manifest.length_ratio, manifest.longest_caption) == (5, 20)
