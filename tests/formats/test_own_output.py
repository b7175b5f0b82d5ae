"""What we write, we read back: the same text, known as a machine's until a person changes it."""

import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_captrans.formats.authorship import is_by_machine, machine_mark
from fairseq_captrans.formats.captions import read_captions
from fairseq_captrans.formats.output import write_captions
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.source_file import SourceFile
from tests.helpers import write_lines

TEXTS = st.text("a狗 '\"=+-@;,", min_size=1, max_size=6).map(lambda text: f"{text.strip()}a")


@pytest.mark.parametrize(("format", "suffix"), [("csv", "csv"), ("jsonl", "jsonl"), ("coco", "json"), ("xlsx", "xlsx")])
@given(rows=st.lists(st.tuples(TEXTS.map("{}.jpg".format), TEXTS), min_size=1, max_size=3))
@pytest.mark.slow
def test_names_and_captions_come_back_as_they_were(tmp_path_factory, format, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"own.{suffix}"
    with path.open("w", encoding="utf-8", newline="") as file:
        write_captions(((photo, Caption(text, "A pivot", -1.0)) for photo, text in rows), format, file)
    captions = list(read_captions(SourceFile(path), "de"))
    assert [(caption.photo, caption.text) for caption in captions] == rows
    assert all(caption.by_machine for caption in captions)


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "'+kwi", "007", "1/2", "TRUE", "a\x01\r_x0041_ _x0041\x02b", "http://a.example/"]
    with (tmp_path / "t.xlsx").open("w") as file:
        write_captions(
            ((f"={n}.jpg", Caption(text, "=2", -1.0, confidence=0.5)) for n, text in enumerate(texts)), "xlsx", file
        )
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows(min_row=2))
    assert {tuple(cell.data_type for cell in row) for row in rows} == {("s", "s", "s", "n", "s", "n")}
    assert [row[1].value for row in rows[:5]] == texts[:5]
    captions = read_captions(SourceFile(tmp_path / "t.xlsx"), "de")
    assert [(caption.text, caption.by_machine) for caption in captions] == [(text, True) for text in texts]


def test_an_apostrophe_in_somebody_elses_table_is_text(tmp_path):
    path = write_lines(tmp_path / "t.csv", "image,caption,written_by", "7.jpg,'+kwi,Ann")
    [caption] = read_captions(SourceFile(path), "hch")
    assert (caption.text, caption.by_machine) == ("'+kwi", False)


def test_a_mark_outlasts_an_editor_but_no_correction():
    mark = machine_mark("Ein Bär läuft.")
    assert mark == "machine:c298c605"  # files that users keep hold these
    assert is_by_machine(unicodedata.normalize("NFD", " Ein\u00a0Bär  läuft.\n"), f" {mark.upper()}")
    assert is_by_machine("anything", "Machine")
    assert not any(is_by_machine(text, mark) for text in ("Ein Bär läuft", "ein Bär läuft.", "Ein Bär' läuft."))
    assert not any(is_by_machine("Ein Bär läuft.", cell) for cell in ("", "person", "accepted", "corrected"))


def test_the_pivot_of_a_corrected_caption_is_still_a_machines(tmp_path):
    path = write_lines(tmp_path / "t.csv", "image,caption,pivot,written_by", f"7.jpg,Boot,A boat,{machine_mark('Bot')}")
    [caption] = read_captions(SourceFile(path, columns={"en": ["pivot"]}), "en")
    assert caption.by_machine
