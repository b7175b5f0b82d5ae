"""`captrans caption --sidecar`, and `captrans sidecars` for what a person has corrected."""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from fairseq_captrans.formats.captions import read_captions
from fairseq_captrans.formats.source_file import SourceFile
from tests.helpers import STORED, write_lines

BUNDLE = STORED / "bundle"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in "abc":
        shutil.copy(STORED / "test-0000.png", f"photos/{name}.png")


def read(path):
    return {Path(row.photo).stem: (row.text, row.by_machine) for row in read_captions(SourceFile(Path(path)), "de")}


@pytest.mark.parametrize("kind", ["xmp", "txt"])
@pytest.mark.slow
def test_from_the_model_through_a_spreadsheet_to_the_sidecars(captrans, kind):
    said = captrans("caption", BUNDLE, "photos", "--sidecar", kind, "-o", "out.xlsx").stderr
    assert "Sidecars: 3 written." in said
    assert ("will count as a person's" in said) == (kind == "txt")
    draft = read("out.xlsx")["a"][0]
    assert read("photos") == read("out.xlsx") == dict.fromkeys("abc", (draft, True))
    send = ("sidecars", "out.xlsx", "photos", "--lang", "de", "--sidecar", kind)
    assert "no row has a person's caption" in captrans(*send, status=2).stderr

    workbook = openpyxl.load_workbook("out.xlsx")
    workbook.active["B2"], workbook.active["E3"] = "Ein Kreis.", "accepted"
    workbook.save("out.xlsx")
    assert "1 rows are still a machine's" in captrans(*send).stderr
    reviewed = {"a": ("Ein Kreis.", False), "b": (draft, False), "c": (draft, True)}
    assert read("photos") == reviewed

    assert "2 photos keep the caption" in captrans("caption", BUNDLE, "photos", "--sidecar", kind).stderr
    assert read("photos") == reviewed
    captrans("caption", BUNDLE, "photos", "--sidecar", kind, "--overwrite")
    assert read("photos") == dict.fromkeys("abc", (draft, True))
    assert Path("photos/a.png").read_bytes() == (STORED / "test-0000.png").read_bytes()


def test_photos_with_a_caption_in_the_language_can_be_left_out(captrans):
    write_lines(Path("photos/a.txt"), "Ein Kreis.")
    captrans("sidecars", write_lines(Path("fr.csv"), "image,caption", "b.png,Un cercle."), "photos", "--lang", "fr")
    command = ("caption", BUNDLE, "photos", "--skip-captioned", "--sidecar", "xmp", "--format", "jsonl")
    assert [json.loads(line)["image"] for line in captrans(*command).stdout.splitlines()] == [
        "photos/b.png",
        "photos/c.png",
    ]
    again = captrans(*command)
    assert not again.stdout
    assert "3 photos have a caption already" in again.stderr
    captrans(*command, "-o", "none.jsonl")
    assert Path("none.jsonl").read_text() == ""


def test_a_damaged_sidecar_fails_alone_and_is_written_once_it_is_gone(captrans):
    damaged = write_lines(Path("photos/b.png.xmp"), "<x:xmpmeta")
    command = ("caption", BUNDLE, "photos", "--sidecar", "xmp", "-o", "out.csv")
    assert "b.png.xmp, line" in captrans(*command, status=1).stderr
    assert Path("out.csv.failures.txt").read_text().startswith("photos/b.png\tthis XMP is damaged")
    damaged.unlink()
    assert "1 written, 2 had the caption already" in captrans(*command, "--skip-captioned").stderr
    assert read("photos") == read("out.csv")


def test_a_row_without_its_photo_fails_alone(captrans):
    rows = write_lines(Path("t.csv"), "image,caption", "a.png,Eins.", "gone.png,Weg.", "a.png,Zwei.")
    said = captrans("sidecars", rows, "photos", "--lang", "de", status=1).stderr
    assert "t.csv, line 3: photos has no photo 'gone.png'" in said
    assert read("photos") == {"a": ("Zwei.", False)}
