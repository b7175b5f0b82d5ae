import json
from types import SimpleNamespace

import pytest

from fairseq_captrans.corpus.config import read_corpus
from fairseq_captrans.stored.teachers import CreditedTeacher, read_teachers
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.teachers.protocols import Credit, Draft
from fairseq_captrans.workflows import translating
from fairseq_captrans.workflows.teaching_pairs import read_teaching_pairs
from tests.corpus.conftest import SECTIONS
from tests.teachers.mock_server import failure, server, start_server

__all__ = ["server", "start_server"]

GERMAN = {"A bird sings.": ("Ein Vogel singt.", -0.1), "A bird.": ("Vögelei", -3), "A horse runs.": ("Ein Pferd.", -1)}


@pytest.fixture
def asked(monkeypatch):
    sentences = []

    def translate(batch):
        sentences.extend(batch)
        return [Draft(*GERMAN[sentence]) for sentence in batch]

    teacher = SimpleNamespace(translate=translate, identity="a dictionary", credit=Credit("some/model", "mit"))
    monkeypatch.setattr(translating, "load_translator", lambda *_, **__: teacher)
    monkeypatch.setattr(translating, "is_chat_model", lambda _: False)
    return sentences


def test_the_surest_translations_become_a_table_of_their_own_with_their_words(project, captrans, asked):
    project.prepare()
    command = "translate", project.folder / "corpus.toml", "--teacher", "some/model"
    project.sections = SECTIONS + '[[translated_captions]]\nde = "german.jsonl"'
    with pytest.raises(UserError, match="does not exist"):
        project.prepare()
    captrans(*command, "--keep", 0.6, "-o", project.folder / "german.jsonl")
    assert project.prepare()["train"] == {"triplets": 3, "captions": 3, "translations": 3, "translated_captions": 2}
    assert project.sentences("translated_captions", "target") == ["Ein Vogel singt.", "Ein Pferd."]
    assert project.photo_names("translated_captions") == ["3.png", "4.png"]
    assert read_teachers(project.data) == [CreditedTeacher("translator", "some/model", "mit", 2)]

    again = captrans(*command, "--keep", 1).stdout.splitlines()
    assert [json.loads(line)["pivot"] for line in again] == list(GERMAN)
    assert sorted(asked) == sorted(GERMAN), "each caption is translated once, and no triplet"


def test_a_users_translations_of_held_out_photos_are_dropped(project):
    project.write("german.csv", "image,de", "3.png,Ein Vogel.", "6.png,Ein Zebra.")
    project.sections += '[[translated_captions]]\nde = "german.csv"'
    assert project.prepare()["tables"]["translated_captions"]["dropped"] == {"the photo is held out": 1}


def test_faults_are_never_kept_and_drafts_without_a_score_always():
    scored = [Draft("a", -3), Draft("", fault="cut off"), Draft("b", -1), Draft("c", -2)]
    assert (translating.surest(scored, 0.5), translating.surest(scored, 1)) == ([2, 3], [0, 2, 3])
    assert translating.surest([Draft("a"), Draft("b"), scored[1]], 0.1) == [0, 1]


def test_a_teacher_learns_from_triplets_then_the_likest_pairs_and_from_nothing_held_out(project):
    project.write("train.txt", "0.png", "6.png", "2.png")
    pairs = [("Abel, Cain.", "Abel und Kain."), ("A bird sleeps.", "Ein Vogel schläft."), ("A cow.", "Ein Rind.")]
    pairs += [("No.", "No."), *((f"It is {number}.", f"Es ist {number}.") for number in range(50))]
    for name, side in [("pairs.en", 0), ("pairs.de", 1)]:
        project.write(name, *(pair[side] for pair in pairs))
    project.prepare()
    found = read_teaching_pairs(read_corpus(project.folder / "corpus.toml"))
    assert found.pairs[:3] == [("A dog runs.", "Ein Hund läuft."), ("A dog sleeps.", "Ein Hund schläft."), pairs[1]]
    assert (found.triplets, set(found.pairs[3:])) == (2, {pairs[0], *pairs[4:]})


@pytest.mark.slow
def test_a_served_model_is_shown_pairs_and_lexicon_and_a_repeat_asks_for_what_failed(project, captrans, server):
    project.write("words.tsv", "horse\tRoss", "ship\tSchiff")
    project.sections += '[[lexicon]]\nen = "words.tsv"\nde = "words.tsv"'
    project.prepare()
    command = "translate", project.folder / "corpus.toml", "--teacher", "openai:small", "--url", server.url
    server.answer = lambda request: failure(500) if "sings" in request.text else "Ein Ross läuft."
    first = captrans(*command)
    assert len(first.stdout.splitlines()) == 2 and "1 captions have no translation" in first.stderr
    shown = next(str(request.body) for request in server.requests if "horse" in request.text)
    assert "Ein Hund läuft." in shown and "Ross" in shown and "Schiff" not in shown and "Zebra" not in shown

    server.requests, server.answer = [], lambda _: "Ein Vogel singt."
    assert (len(captrans(*command).stdout.splitlines()), len(server.requests)) == (3, 1)
    assert "would run on this machine" in captrans(*command[:3], "some/model", *command[4:], status=2).stderr
    assert "--url" in captrans(*command[:4], status=2).stderr


def test_tuning_is_given_the_corpuss_pairs(project, captrans, tmp_path_factory):
    from tests.teachers.tiny_translators import marian

    project.write("train.de", "ein hund rennt.", "eine katze liegt.", "ein hund liegt.")
    project.write("pairs.de", "das parlament ist vertagt.", "eine katze rennt.", "ja.")
    project.prepare()
    command = "translate", project.folder / "corpus.toml", "--teacher", marian(tmp_path_factory.mktemp("marian"))
    assert "needs 20 pairs, and there are 6" in captrans(*command, "--tune", status=2).stderr


def test_a_job_with_nothing_but_faults_is_refused(project, captrans, asked, monkeypatch):
    monkeypatch.setattr(translating, "translate_all", lambda _, given: [Draft("", fault="cut off")] * len(given))
    project.prepare()
    refusal = captrans("translate", project.folder / "corpus.toml", "--teacher", "some/model", status=2).stderr
    assert "gave no usable answer (3: cut off)" in refusal
