"""Every row of a file is kept, or counted with a reason; and a machine's rows never become references."""

import csv
import json

import pytest

from fairseq_captrans.corpus.summary import describe
from fairseq_captrans.formats.authorship import machine_mark
from fairseq_captrans.formats.output import write_captions
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.formats.sidecar_writer import SidecarWriter
from tests.helpers import write_photo


def add_captions(project, name, *lines, keys=""):
    project.write(name, *lines)
    project.sections += f'[[captions]]\nde = "{name}"\n{keys}\n'


def test_each_row_that_a_reader_passes_over_has_its_reason(project):
    project.write("some.txt", "0.png")
    rows = ["Our photos", "image,split,language,caption", "0.png,train,de,Hund", "1.png,train,de,Katze"]
    rows += [
        "0.png,train,fr,chien",
        "2.png,test,de,Kuh",
        "image,split,language,caption",
        ",train,de,",
        "0.png,train,de,",
    ]
    add_captions(project, "t.csv", *rows, keys='images = "some.txt"')
    summary = project.prepare()
    table = summary["tables"]["target_captions"]
    assert table["dropped"] == {
        "a title above the table": 1,
        "in the language 'fr'": 1,
        "in the split 'test'": 1,
        "the header again": 1,
        "not listed in some.txt": 1,
        "no words": 2,
    }
    assert table["kept"] + sum(table["dropped"].values()) == len(rows) - 1
    assert summary["tables"]["valid"]["dropped"] == {"no words": 1}
    assert "1 dropped: in the split 'test'" in describe(summary)


def test_triplets_in_one_file_count_a_row_once_and_their_two_languages_never(project):
    rows = [
        "0.png,en,train,dog",
        "0.png,de,train,Hund",
        "0.png,fr,train,chien",
        "1.png,en,val,cat",
        "1.png,de,val,Katze",
    ]
    project.write("t.csv", "image,lang,split,text", *rows)
    project.sections = '[[triplets]]\nen = "t.csv"\nde = "t.csv"\n'
    assert project.prepare()["tables"]["triplets"]["dropped"] == {"in the language 'fr'": 1, "in the split 'val'": 1}


def test_guessed_columns_are_named(project):
    add_captions(project, "t.csv", "Nr,Datei,Inhalt,Ort", "1,0.png,Ein Hund läuft.,Bonn", "2,1.png,Eine Kuh steht.,Ulm")
    assert 't.csv: guessed columns = { image = "Datei", de = "Inhalt" }' in describe(project.prepare())
    project.sections += 'columns = { de = "Inhalt" }'
    assert project.prepare()["guessed_columns"] == {}


def test_results_with_only_ids_take_their_photos_from_the_sections_annotations(project):
    project.write("results.json", json.dumps([{"image_id": 1, "caption": "Ein Pferd."}]))
    project.sections = project.sections.replace('"captions.json"', '"captions.json"\nde = "results.json"')
    project.prepare()
    assert project.photo_names("target_captions") == ["4.png"]


def test_a_machines_sidecar_is_no_reference(project):
    writer = SidecarWriter("de", "xmp")
    writer.write(project.folder / "photos/3.png", ["Ein Vogel."], by_machine=False)
    writer.write(project.folder / "photos/4.png", ["Ein Entwurf."], by_machine=True)
    project.sections += '[[captions]]\nde = "photos"\n'
    project.prepare()
    assert project.sentences("target_captions", "target") == ["Ein Vogel."]
    assert project.photo_names("translated_captions") == ["4.png"]


def test_a_text_file_beside_each_photo(project):
    project.write("photos/0.txt", "Ein Hund.", "Ein Tier.")
    project.write("photos/1.png.txt", "Eine Katze.")
    project.write("photos/README.txt", "Unsere Fotos")
    project.sections += '[[captions]]\nde = "photos"\n'
    assert project.prepare()["tables"]["target_captions"]["dropped"] == {"a text file with no photo beside it": 1}
    assert project.photo_names("target_captions") == ["0.png", "0.png", "1.png"]
    assert project.sentences("target_captions", "target") == ["Ein Hund.", "Ein Tier.", "Eine Katze."]


@pytest.fixture
def drafts(project):
    """Our own CSV for 30 photos. Photos 0 to 4 are corrected, 5 is accepted, and 6 has lost its mark."""
    path = project.folder / "drafts.csv"
    with path.open("w", newline="") as file:
        write_captions(((f"{n}.png", Caption(f"Entwurf {n}", f"draft {n}", 0)) for n in range(30)), "csv", file)
    header, *rows = csv.reader(path.read_text().splitlines())
    for number, row in enumerate(rows):
        write_photo(project.folder / "photos" / row[0], number)
        row[1] = f"Richtig {number}" if number < 5 else row[1]
    mark = header.index("written_by")
    rows[5][mark], rows[6][mark] = "accepted", ""
    project.write("drafts.csv", *map(";".join, [header, *rows]))


@pytest.mark.usefixtures("drafts")
def test_only_corrected_rows_count_as_a_persons(project):
    project.sections = '[[captions]]\nde = "drafts.csv"\n'
    summary = project.prepare()
    persons = [name for table in ("target_captions", "valid") for name in project.photo_names(table)]
    assert sorted(persons) == [f"{n}.png" for n in range(7)]
    assert project.photo_names("translated_captions") == [f"{n}.png" for n in range(7, 30)]
    assert summary["machine_text"] == {"translated_captions": 23}
    assert "23 of those read are a machine's" in describe(summary)


@pytest.mark.usefixtures("drafts")
def test_a_machines_row_is_refused_as_a_reference(project):
    project.sections += '[test]\nde = "drafts.csv"\n'
    assert project.refusal().startswith("drafts.csv, line 9: a machine wrote this caption of '7.png'")


@pytest.mark.parametrize("section", ['[[triplets]]\nen = "t.csv"\nde = "t.csv"', '[[captions]]\nen = "t.csv"'])
def test_a_machines_row_is_not_set_aside_beside_a_persons_of_the_same_photo(project, section):
    rows = [f"{n}.png,{row}" for n in range(8) for row in ("real,echt,", f"draft,Entwurf,{machine_mark('draft')}")]
    project.write("t.csv", "image,en,de,written_by", *rows)
    project.sections = section
    project.prepare()
    references = "".join(path.read_text() for path in project.data.glob("*.references.json"))
    assert "real" in references
    assert "draft" not in references


def test_a_machines_pair_is_trained_on_and_never_set_aside(project):
    rows = [f"a dog {n},ein Hund {n},{machine_mark(f'ein Hund {n}')}" for n in range(9)]
    rows += [f"a cat {n},eine Katze {n},{machine_mark('corrected since')}" for n in range(3)]
    project.write("t.csv", "en,de,written_by", *rows)
    project.sections = '[[captions]]\nen = "captions.json"\n[[translations]]\nen = "t.csv"\nde = "t.csv"\n'
    summary = project.prepare()
    assert project.sentences("valid_translations", "target") == ["eine Katze 0", "eine Katze 2"]
    assert (summary["train"]["translations"], summary["machine_text"]) == (10, {"translations": 9})


def test_triplets_take_the_pivot_from_the_targets_rows(project):
    project.write("t.csv", "image,lang,caption,english", "0.png,de,Hund,dog", "1.png,fr,chat,cat")
    project.sections = '[[triplets]]\nen = "t.csv"\nde = "t.csv"\n'
    assert project.prepare()["tables"]["triplets"]["dropped"] == {"in the language 'fr'": 1}
    assert project.sentences("triplets", "pivot") == ["dog"]


def test_a_metadata_file_above_the_photos_finds_them_in_their_subfolders(project):
    write_photo(project.folder / "photos" / "2020" / "9.png", 9)
    add_captions(project, "metadata.csv", "file_name,text", "9.png,Ein Hund")
    project.prepare()
    assert project.photo_names("target_captions") == ["9.png"]


def test_a_missing_photos_namesake_in_another_folder_is_named(project):
    write_photo(project.folder / "photos" / "val" / "9.png", 9)
    add_captions(project, "t.csv", "image,text", "train/9.png,Ein Hund")
    assert "no photo 'train/9.png' ('photos/val/9.png' lies in another folder" in project.refusal()


def test_a_table_in_english_and_another_language_has_the_others_code_page(project):
    project.settings |= {"pivot": '"tr"', "target": '"en"'}
    (project.folder / "t.csv").write_bytes("image,tr,en\n0.png,ışık,light\n".encode("cp1254"))
    project.sections = '[[triplets]]\ntr = "t.csv"\nen = "t.csv"\n'
    assert "cp1254" in project.refusal()
