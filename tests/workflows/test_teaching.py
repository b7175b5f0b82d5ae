import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fairseq_captrans.corpus import catalog
from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.corpus.summary import describe
from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.stored.seen_photos import DIGITS, SeenPhotos
from fairseq_captrans.stored.teachers import read_teachers
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest
from fairseq_captrans.teachers import lenders
from fairseq_captrans.teachers.protocols import Credit, Draft
from fairseq_captrans.vision.text_tower import TextTower
from fairseq_captrans.workflows.preparing import prepare_with_teachers
from fairseq_captrans.workflows.teaching import asking, drafting
from tests.helpers import STORED, write_lines
from tests.teachers.mock_server import failure, start_server

__all__ = ["start_server"]

COLOURS = {"red": "rot", "green": "grün", "blue": "blau"}
HEAD = 'pivot = "en"\ntarget = "de"\nphotos = "photos"\nencoder = "pixels"\n[valid]\nde = "valid.csv"\n'
CAPTIONS, UNCAPTIONED = '[[captions]]\nde = "captions.csv"\n', "[[uncaptioned]]\n"
PAIRS = '[[translations]]\nen = "pairs.en"\nde = "pairs.de"\n'
LEXICON = PAIRS.replace("translations", "lexicon")


def paint(colour, shade):
    return tuple(250 - 10 * shade if colour == channel else 5 * shade for channel in COLOURS)


def colour_of(picture):
    return list(COLOURS)[np.argmax(picture.convert("RGB").getpixel((0, 0)))]


class Folder:
    """Of each colour, photo 0 has a caption, 1 is for validation, and 2 and 3 have none."""

    def __init__(self, path):
        self.path, self.data = path, path / "data"
        (path / "photos").mkdir()
        for colour in COLOURS:
            for shade in range(4):
                Image.new("RGB", (16, 16), paint(colour, shade)).save(path / "photos" / f"{colour}{shade}.png")
        for name, shade, text in [("captions", 0, "Es ist {}."), ("valid", 1, "Geheim und {}.")]:
            rows = [f"{colour}{shade}.png,{text.format(word)}" for colour, word in COLOURS.items()]
            write_lines(path / f"{name}.csv", "image,caption", *rows)
        write_lines(path / "pairs.en", "Taxes rise today.", *(f"A {colour} wall." for colour in COLOURS))
        write_lines(path / "pairs.de", "Die Steuern steigen.", *(f"Die Wand ist {word}." for word in COLOURS.values()))

    def prepare(self, *sections, head=HEAD):
        return prepare_with_teachers(write_lines(self.path / "corpus.toml", head, *sections), self.data)

    def drafts(self):
        lines = map(json.loads, (self.data / "drafts.jsonl").read_text().splitlines())
        found = {}
        for line in lines:
            found.setdefault(line["image"].removeprefix("photos/").removesuffix(".png"), []).append(line["caption"])
        return found

    def stages(self):
        return [stage.name for stage in plan(self.data, read_manifest(self.data), Settings(preset="tiny"))]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def tower(monkeypatch):
    """A text tower that knows the English names of the three colours, beside photos' vectors to match."""

    def embed(self, sentences):
        return np.array([[colour in sentence for colour in COLOURS] for sentence in sentences], dtype=float)

    def vectors(self, places):
        return np.array([[colour in self.catalog.names[place] for colour in COLOURS] for place in places], dtype=float)

    monkeypatch.setattr(lenders, "has_text_tower", lambda _: True)
    monkeypatch.setattr(TextTower, "embed", embed)
    monkeypatch.setattr(Lesson, "vectors", vectors)


@pytest.fixture
def server(start_server):
    def answer(request):
        if request.picture is None:
            return next(f"Ein Bild in {word}." for colour, word in COLOURS.items() if colour in request.text[-40:])
        return f"A picture in {colour_of(request.picture)}."

    server = start_server()
    server.answer = answer
    server.section = f'[teachers]\nurl = "{server.url}"\ndescriber = "openai:eye"\n'
    return server


def each_uncaptioned(text):
    return {f"{colour}{n}": [text.format(en=colour, de=word)] for colour, word in COLOURS.items() for n in (2, 3)}


def test_photos_borrow_from_their_neighbours_and_held_out_ones_stay_out_under_any_name(folder, monkeypatch):
    monkeypatch.setattr(drafting, "NEIGHBOURS_A_PHOTO", 1)
    for original, copy in [("red1", "copy of a held-out one"), ("red0", "copy of a captioned one")]:
        shutil.copy(folder.path / f"photos/{original}.png", folder.path / f"photos/{copy}.png")
    summary = folder.prepare(CAPTIONS, UNCAPTIONED)
    assert folder.drafts() == each_uncaptioned("Es ist {de}.")
    assert summary["train"] | {"uncaptioned": 6, "captions": 3, "translated_captions": 6} == summary["train"]
    assert [(teacher.role, teacher.rows) for teacher in read_teachers(folder.data)] == [("neighbours", 6)]
    assert "teachers.json" in read_manifest(folder.data).text_files()


def test_a_list_chooses_the_photos_and_every_other_line_is_counted(folder):
    write_lines(folder.path / "others.txt", "red2.png", "blue1.png", "red2.png")
    summary = folder.prepare(CAPTIONS, UNCAPTIONED, 'images = "others.txt"')
    assert list(folder.drafts()) == ["red2"]
    assert summary["uncaptioned"]["dropped"] == {"the photo is held out": 1, "duplicated": 1}
    assert "1 dropped: the photo is held out" in describe(summary)

    write_lines(folder.path / "others.txt", "red2.png", "gone.png")
    with pytest.raises(UserError, match=r"others.txt, line 2: there is no photo 'gone.png'"):
        folder.prepare(CAPTIONS, UNCAPTIONED, 'images = "others.txt"')


def test_a_photo_whose_caption_is_left_blank_counts_as_uncaptioned(folder):
    with (folder.path / "captions.csv").open("a") as file:
        file.write("red2.png,\n")
    folder.prepare(CAPTIONS, UNCAPTIONED)
    assert "red2" in folder.drafts()


def test_of_the_sentences_that_fit_a_photo_it_takes_those_that_agree(folder, tower, monkeypatch):
    monkeypatch.setattr(drafting, "SENTENCES_A_PHOTO", 1)
    red = ["Der Zaun brennt lichterloh.", "Die Wand ist rot.", "Die Wand ist alt.", "Das Haus ist rot."]
    pairs = [(f"It is red, take {number}.", text) for number, text in enumerate(red)]
    pairs += [(f"Taxes rise by {number}.", f"Steuern steigen um {number}.") for number in range(60)]
    for side, name in enumerate(["pairs.en", "pairs.de"]):
        write_lines(folder.path / name, *(pair[side] for pair in [pairs[-1], *pairs[:-1]]))  # the first is set aside
    folder.prepare(UNCAPTIONED, PAIRS)
    assert folder.drafts()["red2"] == ["Die Wand ist rot."]


def test_without_any_caption_photos_take_the_translations_of_sentences_that_fit(folder, tower):
    write_lines(folder.path / "pairs.en", "Taxes fall.", "Taxes.", *(f"A {colour} wall." for colour in COLOURS), "No.")
    write_lines(folder.path / "pairs.de", "Steuern.", "Ja.", *(f"Es ist {word}." for word in COLOURS.values()), "Nein.")
    folder.prepare(UNCAPTIONED, PAIRS)
    set_aside = json.loads((folder.data / "valid_translations.references.json").read_text())["references"]["de"]
    assert set_aside == [["Steuern."], ["Es ist grün."]]
    assert folder.drafts() == {f"{c}{n}": [f"Es ist {COLOURS[c]}."] for c in ("red", "blue") for n in (0, 2, 3)}
    assert folder.stages() == ["student", "self-critical", "blend"]


def test_english_texts_go_to_the_photos_that_have_only_a_pivot_caption(folder, tower):
    head = HEAD.replace('"en"', '"fr"').replace('target = "de"', 'target = "en"').replace("de =", "en =")
    folder.prepare(CAPTIONS.replace("de", "fr"), UNCAPTIONED, '[[texts]]\nen = "pairs.en"', head=head)
    set_aside = json.loads((folder.data / "valid_captions.references.json").read_text())["photos"]
    assert sorted(set_aside) == ["photos/blue0.png", "photos/green0.png"]
    assert folder.drafts() == each_uncaptioned("A {en} wall.") | {"red0": ["A red wall."]}


def test_with_nothing_to_match_or_borrow_the_remedy_is_named(folder):
    with pytest.raises(UserError, match="none was found for any photo"):
        folder.prepare(UNCAPTIONED, PAIRS)


@pytest.mark.slow
def test_teachers_describe_and_translate_once_and_their_work_on_valid_teaches_nothing(folder, server):
    sections = CAPTIONS, UNCAPTIONED, server.section, 'translator = "openai:tongue"'
    folder.prepare(*sections)
    assert folder.drafts() == each_uncaptioned("Ein Bild in {de}.")
    on_valid = json.loads((folder.data / "valid.teachers.json").read_text())
    assert list(on_valid.values()) == [f"Ein Bild in {word}." for word in COLOURS.values()]
    assert [teacher.role for teacher in read_teachers(folder.data)] == ["describer", "translator"]
    assert not any("Geheim" in json.dumps(request.body) for request in server.requests)

    asked, fingerprint = len(server.requests), read_manifest(folder.data).fingerprint
    folder.prepare(*sections)
    assert (len(server.requests), read_manifest(folder.data).fingerprint) == (asked, fingerprint)


def test_without_a_translator_the_describer_writes_the_target_from_the_nearest_captions(folder, server):
    def copy_an_example(request):
        return f"Es ist {COLOURS[colour_of(request.picture)]}." if "Es ist rot." in request.text else "No."

    server.answer = copy_an_example
    folder.prepare(CAPTIONS, UNCAPTIONED, server.section)
    assert folder.drafts() == each_uncaptioned("Es ist {de}.")
    assert [teacher.role for teacher in read_teachers(folder.data)] == ["describer"]


def test_with_pairs_alone_descriptions_wait_for_our_translator_and_are_never_references(folder, server):
    folder.prepare(CAPTIONS, UNCAPTIONED, PAIRS, server.section)
    assert folder.drafts() == each_uncaptioned("A picture in {en}.")
    assert len(server.requests) == 6, "nothing could score a validation photo's description"
    assert "valid_captions" not in read_manifest(folder.data).tables
    assert folder.stages() == ["monolingual", "translator", "student", "finish", "self-critical", "blend"]


def test_a_description_that_does_not_fit_gives_way_to_another_photos(folder, server, tower):
    server.script = ["A picture of taxes."]
    summary = folder.prepare(CAPTIONS, UNCAPTIONED, PAIRS, server.section)
    assert summary["dropped_drafts"]["describer"] == {"it does not fit the photo": 1}
    assert all(own[0] in folder.drafts()[photo] for photo, own in each_uncaptioned("A picture in {en}.").items())
    assert "taxes" not in (folder.data / "drafts.jsonl").read_text()


def test_a_describer_sees_no_more_photos_than_it_is_allowed(folder, server):
    folder.prepare(CAPTIONS, UNCAPTIONED, PAIRS, server.section, "most_photos = 2")
    assert len(folder.drafts()) == 2


def test_a_refused_key_stops_prepare_and_leaves_no_data(folder, server):
    server.answer = lambda _: failure(401)
    with pytest.raises(UserError, match="OPENAI_API_KEY"):
        folder.prepare(CAPTIONS, UNCAPTIONED, server.section)
    assert not folder.data.exists()


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        (['describer = "openai:eye"', "URL"], "no photo to describe"),
        (['describer = "openai:eye"', "URL", 'describe_in = "pivot"', UNCAPTIONED], "nothing can translate"),
        (['describer = "openai:eye"', UNCAPTIONED], "needs its server's URL"),
        (['describer = "photos"', UNCAPTIONED], "cannot load the teacher"),
        (['translator = "photos"'], "cannot load the teacher"),
        (['translator = "openai:tongue"', "URL", "tune = true"], "cannot be tuned"),
    ],
)
@pytest.mark.slow
def test_a_mistake_in_teachers_is_refused_before_any_photo_is_encoded(folder, server, monkeypatch, lines, problem):
    monkeypatch.delattr(catalog, "update_store")
    with pytest.raises(UserError, match=problem):
        folder.prepare(CAPTIONS, "[teachers]", *(line.replace("URL", f'url = "{server.url}"') for line in lines))
    assert not server.requests


def test_what_lacks_its_teacher_is_named(folder, server, capsys):
    keys = {"url": f'"{server.url}"', "tune": "true", "most_photos": 5, "describe_in": '"pivot"'}
    folder.prepare(CAPTIONS, "[teachers]", *(f"{key} = {value}" for key, value in keys.items()))
    said = capsys.readouterr().err
    assert all(f"`{key}` in [teachers] is not used" in said for key in keys)
    folder.prepare(CAPTIONS, LEXICON)
    assert "[[lexicon]] is not used" in capsys.readouterr().err


def test_a_held_out_sentence_in_the_lexicon_is_not_shown(folder, server, capsys):
    write_lines(folder.path / "pairs.en", "picture", "A picture in red.")
    write_lines(folder.path / "pairs.de", "Gemälde", "Geheim und rot.")
    folder.prepare(CAPTIONS, UNCAPTIONED, LEXICON, server.section, 'translator = "openai:tongue"', "most_photos = 9")
    shown = json.dumps([request.body for request in server.requests], ensure_ascii=False)
    assert ("Gemälde" in shown, "Geheim" in shown, "is not used" in capsys.readouterr().err) == (True, False, False)


def test_a_describer_rests_once_every_photo_has_a_caption(folder, server, capsys):
    for photo in folder.path.glob("photos/*[23].png"):
        photo.unlink()
    assert folder.prepare(CAPTIONS, UNCAPTIONED, server.section)["train"]["captions"] == 3
    assert "the describer is not used" in capsys.readouterr().err


def test_texts_do_not_cost_the_descriptions_that_wait_for_our_translator(folder, server, tower, monkeypatch, capsys):
    monkeypatch.setattr(lenders.Lenders, "tower_reads", lambda *_: True)
    folder.prepare(CAPTIONS, UNCAPTIONED, PAIRS, '[[texts]]\nde = "pairs.de"', server.section)
    assert all(own[0] in folder.drafts()[photo] for photo, own in each_uncaptioned("A picture in {en}.").items())
    assert "[[texts]] are matched with no photo" in capsys.readouterr().err


def test_without_any_caption_the_tower_is_trusted_with_english_alone(folder, tower, capsys):
    folder.prepare(UNCAPTIONED, PAIRS, '[[texts]]\nde = "pairs.de"')
    assert "no text tower is known to read 'de'" in capsys.readouterr().err


def test_the_least_sure_translation_of_ten_is_dropped_from_training_but_not_from_the_rival():
    def translate(sentences):
        return [Draft(f"Nummer {sentence}", -float(sentence)) for sentence in sentences]

    translator, dropped = SimpleNamespace(identity="", credit=Credit("t"), translate=translate), Counter()
    captioned = [(number, asking.Sentence(str(number), None)) for number in range(10)]
    assert [place for place, _ in asking.translate_surest(translator, captioned, dropped)] == list(range(9))
    assert dropped == {"it is among the least sure": 1}
    assert asking.in_the_target(translator, captioned)[9] == "Nummer 9"


@pytest.mark.parametrize("name", ["neighbour", "~/neighbour"])
def test_a_bundle_beside_the_corpus_file_or_at_home_describes(folder, monkeypatch, name):
    monkeypatch.setenv("HOME", str(folder.path))
    shutil.copytree(STORED / "bundle", folder.path / "neighbour")
    folder.prepare(CAPTIONS, UNCAPTIONED, f'[teachers]\ndescriber = "{name}"')
    assert len(folder.drafts()) == 6
    assert [teacher.name for teacher in read_teachers(folder.data)] == ["neighbour"]


@pytest.mark.parametrize(
    ("seen", "warning"),
    [(["red0", "red1"], "trained on 1 of the photos in the set 'valid'"), (None, "no full list"), (["red0"], "")],
)
def test_a_teacher_that_has_trained_on_held_out_photos_is_warned_of(folder, capsys, seen, warning):
    bundle = shutil.copytree(STORED / "bundle", folder.path / "neighbour")
    if seen:
        SeenPhotos(frozenset(file_digest(folder.path / f"photos/{name}.png")[:DIGITS] for name in seen)).write(bundle)
    folder.prepare(CAPTIONS, UNCAPTIONED, '[teachers]\ndescriber = "neighbour"')
    said = capsys.readouterr().err
    assert warning in said and ("too high" in said) == bool(warning)


@pytest.mark.slow
def test_a_translator_without_a_chat_template_is_refused_before_any_photo_is_encoded(folder, monkeypatch):
    transformers = pytest.importorskip("transformers")
    transformers.GPT2Config().save_pretrained(folder.path / "base")
    transformers.BertTokenizer(vocab={"[UNK]": 0}).save_pretrained(folder.path / "base")
    monkeypatch.delattr(catalog, "update_store")
    with pytest.raises(UserError, match="neither translates nor has a chat template"):
        folder.prepare(CAPTIONS, '[teachers]\ntranslator = "base"')


@pytest.mark.parametrize("section", [CAPTIONS, '[[triplets]]\nen = "captions.csv"\nde = "captions.csv"'])
@pytest.mark.slow
def test_neither_a_machines_caption_nor_a_held_out_photos_is_shown_or_lent(folder, server, section):
    rows = ["red0.png,Red.,Es ist rot.,", "red1.png,Secret.,Auch geheim.,", "red2.png,Made.,Von der Maschine.,machine"]
    write_lines(folder.path / "captions.csv", "image,en,de,written_by", *rows)
    server.answer = lambda _: "Es ist rot."
    folder.prepare(section, UNCAPTIONED, server.section, 'describe_in = "target"')
    shown = " ".join(request.text for request in server.requests)
    assert ("Es ist rot." in shown, "geheim" in shown.lower(), "Maschine" in shown) == (True, False, False)
    folder.prepare(section, UNCAPTIONED)
    assert {caption for own in folder.drafts().values() for caption in own} == {"Es ist rot."}


def test_a_sign_that_is_a_letter_tells_a_text_from_a_held_out_sentence(folder, tower):
    write_lines(folder.path / "valid.csv", "image,caption", "red1.png,A red wa'll.", "blue1.png,A blue secret.")
    write_lines(folder.path / "texts.en", "a red wa'll", "A red wa ll.")
    head = HEAD.replace('"en"', '"fr"').replace('target = "de"', 'target = "en"').replace("de =", "en =")
    folder.prepare(UNCAPTIONED, '[[texts]]\nen = "texts.en"', head='letters = { en = "\'" }\n' + head)
    assert folder.drafts()["red2"] == ["A red wa ll."]


def test_a_held_out_sentence_among_the_texts_goes_to_no_photo(folder, tower):
    write_lines(folder.path / "valid.csv", "image,caption", "red1.png,A red secret.", "blue1.png,A blue secret.")
    write_lines(folder.path / "texts.en", "a red secret", "A red wall.")
    head = HEAD.replace('"en"', '"fr"').replace('target = "de"', 'target = "en"').replace("de =", "en =")
    folder.prepare(UNCAPTIONED, '[[texts]]\nen = "texts.en"', head=head)
    assert folder.drafts() == {f"red{shade}": ["A red wall."] for shade in (0, 2, 3)}
