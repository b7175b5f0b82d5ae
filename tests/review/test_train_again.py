import json
import shutil
import tomllib

import pytest

from fairseq_captrans.cli import main
from fairseq_captrans.evaluation.before_and_after import CLEARLY_WORSE, BeforeAndAfter, before_and_after
from fairseq_captrans.formats.authorship import machine_mark
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.review_table import ReviewTable
from fairseq_captrans.stored.seen_photos import DIGITS, SeenPhotos
from fairseq_captrans.support.files import file_digest
from fairseq_captrans.workflows.learning import steps
from fairseq_captrans.workflows.learning.project import Project
from fairseq_captrans.workflows.reviewing.chooser import Chooser
from fairseq_captrans.workflows.reviewing.retraining import Retraining, Status
from tests.helpers import STORED, write_lines, write_photo
from tests.review.speaker import card_of, cells_of, mark, peoples, wait_for, write


@pytest.fixture
def learn(monkeypatch):
    """As far as the preparing of the data. Returns the corpus."""

    def stop(*_):
        raise KeyboardInterrupt

    def call(folder, *arguments):
        assert main(["learn", *map(str, arguments)]) == 130
        return tomllib.loads((folder / "corpus.toml").read_text())

    monkeypatch.setattr(steps, "_prepare", stop)
    return call


@pytest.mark.parametrize("name", ["german/captions.csv", "more.csv", "mine.csv"])
def test_training_goes_on_in_the_folder_of_learn_with_its_teachers_and_edits(
    reviewing, learn, photos, file, tmp_path, name
):
    folder, work = tmp_path / "german", tmp_path / name
    write_lines(file, "image,caption", "0.png,Ein Hund.")
    learn(folder, file, photos, "--lang", "de", "-o", folder, "--encoder", "pixels", "--describer", "eye")
    corpus = folder / "corpus.toml"
    corpus.write_text(corpus.read_text().replace("# extra_words", "extra_words"))
    if not work.exists():
        write_lines(work, "image,caption,written_by", f"photos/2.png,Ein Tier.,{machine_mark('Ein Tier.')}")
    review = reviewing(file=work, model=shutil.copytree(STORED / "bundle", folder / "bundle"))
    assert card_of(review, 0).state == ("written" if work == file else "earlier")
    mark(review, 3, "unusable")
    for text in ("Eine Kazte.", "Eine Katze."):
        write(review, 1, text)
        kept = work.read_bytes()
        settings = learn(folder, *review.again.command([]))
        assert work.read_bytes() == kept
        assert (settings["teachers"], settings["extra_words"]) == ({"describer": "eye"}, 3000)
        found = [row for section in settings["captions"] for row in peoples(folder / section["de"])]
        assert found == [("0.png", "Ein Hund."), ("1.png", text)]


def test_a_model_from_elsewhere_is_the_start_of_the_new_one(reviewing, learn, tmp_path):
    review = reviewing(model=STORED / "bundle")
    write(review, 1, "Eine Katze.")
    command = review.again.command(["--seed", "2"])
    assert command[-4:] == [f"--from={STORED / 'bundle'}", "--encoder=pixels", "--seed", "2"]
    assert learn(tmp_path / "mine-model", *command)["photos"] == "../photos"


def test_an_onnx_folder_suggests_and_lends_its_encoder_to_the_order_and_to_training(
    reviewing, learn, tmp_path, monkeypatch
):
    encoders = []
    monkeypatch.setattr(Chooser, "_work", lambda self: encoders.append(self._encoder_name))
    review = reviewing(model=STORED / "onnx", order="teaching")
    wait_for(lambda: encoders and card_of(review, 0).suggestions)
    write(review, 1, "Eine Katze.")
    assert [*encoders, learn(tmp_path / "mine-model", *review.again.command([]))["encoder"]] == ["pixels", "pixels"]


@pytest.mark.parametrize(("reading", "chosen"), [(CLEARLY_WORSE, "old"), ("Neither model is clearly better.", "new")])
def test_a_clearly_worse_model_does_not_take_over_and_the_choice_outlasts_a_restart(
    reviewing, tmp_path, monkeypatch, reading, chosen
):
    folder = tmp_path / "mine-model"
    places = {"old": folder / "earlier/1/bundle", "new": shutil.copytree(STORED / "bundle", folder / "bundle")}

    def learn(*_):
        Project(folder, None).put_away(places["new"])
        return shutil.copytree(STORED / "bundle", places["new"])

    monkeypatch.setattr(Retraining, "_learn", learn)
    monkeypatch.setattr(
        "fairseq_captrans.evaluation.before_and_after.before_and_after", lambda *_: BeforeAndAfter(reading)
    )
    review = reviewing()
    review.train()
    wait_for(lambda: review.retraining.status.phase != "running")
    assert (review.models.chosen, review.model) == (chosen, places[chosen])
    review.models.choose("old")
    assert reviewing(model=STORED / "onnx").model == STORED / "onnx"
    review = reviewing(model=places["new"])
    assert review.model == places["old"]
    review.models.choose("new")
    assert review.model == reviewing().model == places["new"]


def test_the_model_that_a_stopped_training_put_away_is_found_again(reviewing, learn, tmp_path):
    review, folder = reviewing(), tmp_path / "mine-model"
    write(review, 1, "Eine Katze.")
    learn(folder, *review.again.command([]))
    for number in (9, 10):
        shutil.copytree(STORED / "bundle", folder / f"earlier/{number}/bundle")
    assert reviewing(model=folder / "bundle").model == folder / "earlier/10/bundle"


def test_an_unusable_photo_gets_no_draft_and_a_skipped_one_does(reviewing, learn, captrans, tmp_path):
    review, folder = reviewing(), tmp_path / "mine-model"
    for number in range(7):
        write(review, number, f"Ein Hund mit {number} Flecken.")
    mark(review, 7, "unusable")
    mark(review, 8, "skipped")
    learn(folder, *review.again.command(["--encoder=pixels"]))
    captrans("prepare", folder / "corpus.toml", "-o", folder / "data")
    assert json.loads((folder / "data/summary.json").read_text())["train"]["uncaptioned"] == 2


def test_a_new_models_captions_replace_only_the_rows_on_which_nobody_has_decided(file):
    rows = ["0.png,Alt.,machine,-1,", "1.png,Meins.,person,-1,", "2.png,,unusable,-1,", "3.png,Alt.,machine,-1,frag"]
    write_lines(file, "image,caption,written_by,score,notes", *rows, "4.png,Alt.,machine,-1,")
    ReviewTable(file, "de").renew_machine_rows({f"{n}.png": Caption("Neu.", None, -0.5) for n in (0, 1, 2, 3, 5)})
    new = "Neu.", machine_mark("Neu."), "-0.5"
    assert [tuple(row[:5]) for row in cells_of(file)[1:]] == [
        *[("0.png", *new, ""), ("1.png", "Meins.", "person", "-1", ""), ("2.png", "", "unusable", "-1", "")],
        *[("3.png", *new, "frag"), ("5.png", *new, "")],
    ]


def test_the_bar_follows_what_learn_says_and_never_goes_back():
    status, shares = Status("running"), []
    for line in [
        "encoding with siglip: 500 of 1,000 photos, 01:00 left",
        "reading captions: 1 of 10 rows, 00:01 left",
        "Step 2 of 3: training",
        "stage 1 of 2, direct: 100 of 200 updates, 00:30 left",
        "stage 2 of 2, joint: done in 00:10",
    ]:
        shares.append((status := status.after(line)).share)
    assert shares == pytest.approx([0.1, 0.1, 0.2, 0.3625, 0.85])


@pytest.mark.slow
def test_train_again_gives_a_model_that_is_compared_only_on_photos_that_neither_has_seen(
    reviewing, photos, file, tmp_path
):
    for number in range(10, 100):
        write_photo(photos / f"{number}.png", number)
    animals = ["Hund", "Fisch", "Vogel"]
    write_lines(file, "image,caption", *(f"{n}.png,Ein {animals[n % 3]} läuft." for n in range(1, 100)))
    review = reviewing(encoder="pixels", learn_options=["--preset=tiny", "--method=monolingual", "--max-epoch=1"])
    review.train()
    wait_for(lambda: review.retraining.status.phase != "running")
    assert review.retraining.status.phase == "done", review.retraining.status.detail
    first, run = review.retraining.status.result, tmp_path / "mine-model/run"
    assert (first.old, first.new is not None, len(first.photos) > 2) == (None, True, True)
    wait_for(lambda: card_of(review, 0).suggestions)

    old = shutil.copytree(review.model, tmp_path / "old")
    SeenPhotos(frozenset({file_digest(tmp_path / first.photos[0])[:DIGITS]})).write(old)
    both = before_and_after(old, run)
    assert (both.photos, both.old, both.surely_unseen) == (first.photos[1:], both.new, True)
    both = before_and_after(STORED / "onnx", run)
    assert (both.photos, both.old is not None, both.surely_unseen) == (first.photos, True, False)
