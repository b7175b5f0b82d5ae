import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fairseq_captrans.formats import review_table
from fairseq_captrans.formats.authorship import machine_mark
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.workflows.reviewing import chooser
from fairseq_captrans.workflows.reviewing.decisions import captioned, one_line
from fairseq_captrans.workflows.reviewing.review import Assignment, Conflict, Review
from tests.helpers import STORED, write_lines, write_photo
from tests.review.speaker import card_of, cells_of, decide, mark, peoples, save_as_spreadsheet, wait_for, write


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_only_what_a_person_vouched_for_counts_also_after_a_spreadsheet(
    reviewing, photos, file, captrans, delimiter, encoding
):
    write_lines(file, "image,caption,written_by", *(f"{n}.png,Ein Tier.,{machine_mark('Ein Tier.')}" for n in range(5)))
    review = reviewing()
    write(review, 0, "Ein Tier.")
    write(review, 1, "Ein Bär; groß.", "Ein Tier.")
    mark(review, 2, "skipped")
    mark(review, 3, "unusable")
    write(review, 5, "=1+1 Äpfel")
    rows = cells_of(file)
    assert [row[2].partition(":")[0] for row in rows[1:]] == [
        *("accepted", "corrected", "skipped", "unusable", "machine", "person")
    ]
    assert (rows[6][1], rows[4][1], rows[4][3]) == ("'=1+1 Äpfel", "", "Ein Tier.")
    counts = review.counts()

    rows[3][1:3] = "Ein Rest.", "Skipped"
    save_as_spreadsheet(file, [rows[0], *reversed(rows[1:])], delimiter, encoding)
    wanted = {"0": "Ein Tier.", "1": "Ein Bär; groß.", "5": "=1+1 Äpfel"}
    assert peoples(file) == [(f"{name}.png", text) for name, text in wanted.items()]
    captrans("sidecars", file, photos, "--lang", "de", "--sidecar", "txt")
    assert {path.stem: path.read_text().strip() for path in photos.glob("[0-9].txt")} == wanted
    write(review, 6, "Ein Wal.")
    assert (review.counts() - counts, review.restored) == ({"written": 1}, 0)
    assert cells_of(file, delimiter)[-1][:2] == ["photos/6.png", "Ein Wal."]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("a1ß=+-@'\",;|\t\n\r\0 \u2028\u200fש").filter(one_line))
def test_any_text_is_read_back_as_it_was_saved(file, text):
    file.unlink(missing_ok=True)
    [row] = captioned([], text, "")
    review_table.ReviewTable(file, "de").save({}, [("=a, b.png", row)])
    assert review_table.ReviewTable(file, "de").row(0) == row
    assert peoples(file) == [("=a, b.png", row.caption)]


def test_a_users_own_table_keeps_its_title_columns_notes_and_other_rows(reviewing, file):
    lines = ["Meine Fotos;;", "Notiz;Photo;German", "=A1;0.png;'=Null", "frag;C:\\photos\\1.png;", ";gone.png;Weg."]
    write_lines(file, *lines, ";0.png;Noch eins.")
    review = reviewing()
    assert (card_of(review, 0).caption, card_of(review, 0).other_captions) == ("'=Null", ["Noch eins."])
    before, _ = write(review, 1, "Ein Hund.")
    assert peoples(file)[:3] == [("0.png", "'=Null"), ("0.png", "Noch eins."), ("C:/photos/1.png", "Ein Hund.")]
    decide(review, 1, lambda _: before)
    assert [row[:2] for row in cells_of(file, ";")[:5]] == [line.split(";")[:2] for line in lines]
    mark(review, 0, "unusable")
    assert peoples(file) == [("gone.png", "Weg.")]


@pytest.mark.parametrize("while_running", [True, False])
def test_a_spreadsheet_that_saves_an_old_copy_costs_neither_side_a_caption(reviewing, file, while_running):
    review = reviewing()
    write(review, 0, "Null.")
    write(review, 1, "Eins.")
    old = cells_of(file)
    write(review, 2, "Zwei.")
    write(review, 3, "Drei.")
    write(review, 4, "Versehen.")
    decide(review, 4, lambda _: [])
    write(review, 1, "Eins, besser.")
    old[1][1] = "Null, von Hand."
    old.append(["3.png", "Drei, von Hand.", "", ""])
    for _ in range(2):
        if not while_running:
            review.close()
        save_as_spreadsheet(file, old)
        review = review if while_running else reviewing()
        review.next_cards("a page")
        assert [text for _, text in peoples(file)] == [
            *("Null, von Hand.", "Eins, besser.", "Zwei.", "Drei, von Hand.", "Drei.")
        ]


def test_what_a_spreadsheet_changes_on_purpose_stays_and_a_deleted_file_comes_back(reviewing, file):
    review = reviewing()
    for number in range(4):
        write(review, number, f"Bild {number}.")
    header, _, second, third, last = cells_of(file)
    save_as_spreadsheet(file, [header, second, third, [last[0], "", *last[2:]]])
    write(review, 5, "Bild 5.")
    file.unlink()
    wait_for(file.exists)
    assert [name for name, _ in peoples(file)] == ["1.png", "2.png", "5.png"]
    review.close()
    file.unlink()
    assert reviewing().counts() == {"open": 10}


def test_a_decision_that_the_page_has_not_seen_is_not_overruled(reviewing, file):
    review = reviewing()
    seen = card_of(review, 0)
    write_lines(file, "image,caption,written_by", "0.png,Ein Tier.,machine")  # as a new model does, and nobody minds
    for _ in range(2):
        review.change(seen.name, seen.version, lambda rows: captioned(rows, "Ein Hund.", ""))
    with pytest.raises(Conflict):
        review.change(seen.name, seen.version, lambda rows: captioned(rows, "Eine Katze.", ""))
    assert peoples(file) == [("0.png", "Ein Hund.")]


def test_a_file_that_cannot_be_read_is_never_written_over(reviewing, file):
    review = reviewing()
    save_as_spreadsheet(file, [["image", "caption"], ["0.png", "Ein Bär."]], encoding="cp1252")
    with pytest.raises(UserError, match=r"line 2: this is not UTF-8 text\nSave it as CSV UTF-8"):
        write(review, 1, "Ein Hund.")
    assert "Bär".encode("cp1252") in file.read_bytes()


def test_captions_that_a_spreadsheet_turns_into_question_marks_come_back(reviewing, file):
    write_lines(file, "image,caption,written_by", f"3.png,حیوان.,{machine_mark('حیوان.')}")
    review = reviewing()
    for number, text in enumerate(["سگ می\u200cدود.", "Ein Hund.", "𞤀𞤣 2 犬?"]):
        write(review, number, text)
    rows = cells_of(file)
    rows[3][1] = "Ein Hund?"
    save_as_spreadsheet(file, [[cell.encode("cp1252", "replace").decode() for cell in row] for row in rows])
    review.next_cards("a page")
    assert peoples(file) == [("0.png", "سگ می\u200cدود."), ("1.png", "Ein Hund?"), ("2.png", "𞤀𞤣 2 犬?")]


def test_mistakes_are_refused_at_the_start(reviewing, photos, file, tmp_path):
    for options, problem in [
        ({"language": "German?"}, "not the code"),
        ({"file": tmp_path / "mine.xlsx"}, "CSV file"),
        ({"photos": photos / "0.png"}, "not a folder"),
        ({"model": photos}, "checkpoint_best"),
        ({"file": write_lines(tmp_path / "bare.csv", "0.png,Ein Hund.")}, "no header"),
        ({"file": write_lines(tmp_path / "cut.csv", "image,caption,pivot,score", "0.png,Ein Tier.,,-1")}, "written_by"),
        ({"file": write_lines(tmp_path / "two.csv", "image,caption 1,caption 2", "0.png,A b.,C d.")}, "several"),
    ]:
        with pytest.raises(UserError, match=problem):
            reviewing(**options)
    assert not file.exists()
    reviewing()
    with pytest.raises(UserError, match="another command"):
        Review(Assignment(photos, file, "de"))


def test_pages_get_different_photos_and_those_without_any_caption_first(reviewing, file):
    write_lines(file, "image,caption,written_by", "0.png,Ein Tier.,machine", "1.png,,skipped", "2.png,Ein Hund.,")
    review = reviewing()
    hands = [[card.name[7] for card in review.next_cards(page)] for page in "abac"]
    assert hands == [list("3456"), list("7890"), list("3456"), ["0"]]


def test_a_large_folder_is_asked_for_in_the_order_that_teaches(reviewing, photos, monkeypatch):
    def order(waiting, vectors, captioned):
        assert set(waiting) == vectors.keys()
        return sorted(waiting, reverse=True)

    monkeypatch.setattr(chooser, "teaching_order", order)
    monkeypatch.setattr(chooser, "FEWEST_WORTH_ORDERING", 10)
    review = reviewing(order="teaching", encoder="pixels")
    wait_for(lambda: review._queue.chosen, 60)
    assert [card.name[7] for card in review.next_cards("a page")] == list("9876")


def test_the_order_is_renewed_when_the_chosen_photos_have_been_skipped(reviewing, monkeypatch):
    for name, value in {"FEWEST_WORTH_ORDERING": 1, "CHOSEN_AT_A_TIME": 1, "SECONDS_BETWEEN_CHOICES": 0.05}.items():
        monkeypatch.setattr(chooser, name, value)
    monkeypatch.setattr(chooser, "teaching_order", lambda waiting, vectors, _: sorted(vectors.keys() & waiting)[::-1])
    review = reviewing(order="teaching", encoder="pixels")
    wait_for(lambda: review._queue.chosen == ["photos/9.png"], 60)
    mark(review, 9, "skipped")
    wait_for(lambda: review._queue.chosen == ["photos/8.png"], 60)


def test_the_speaker_goes_on_while_the_encoder_is_awaited_and_after_it_has_failed(reviewing, monkeypatch, capsys):
    asked, given_up = threading.Event(), threading.Event()

    def download(_):
        asked.set()
        given_up.wait(60)
        raise UserError("no network", "Check it.")

    monkeypatch.setattr(chooser, "load_encoder", download)
    monkeypatch.setattr(chooser, "FEWEST_WORTH_ORDERING", 1)
    review = reviewing(order="teaching")
    assert asked.wait(60)
    write(review, 0, "Ein Hund.")
    given_up.set()
    wait_for(lambda: "in random order" in capsys.readouterr().err, 60)
    assert (len(review.next_cards("a page")), review.problem, review.counts()["written"]) == (4, "", 1)


def test_a_model_suggests_but_only_in_its_own_language_and_writes_no_row(reviewing, photos, file):
    (photos / "1.png").write_text("no picture")
    write_photo(photos / "line\nbreak.png", 1)
    review = reviewing(model=STORED / "bundle")
    wait_for(lambda: not card_of(review, 0).thinking and not card_of(review, 1).thinking)
    card = card_of(review, 0)
    assert (len(card.suggestions) > 1, 0 <= card.confidence <= 1, card_of(review, 1).suggestions) == (True, True, [])
    assert (review.counts(), len(cells_of(file))) == ({"open": 10}, 1)
    review = reviewing(model=STORED / "bundle", language="fr")
    wait_for(lambda: not card_of(review, 0).thinking)
    assert (card_of(review, 0).suggestions, card_of(review, 0).pivot) == ([], card.suggestions[0])
