import json

import pytest

from fairseq_captrans.corpus.drafts import DraftRow, Drafts
from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.formats.authorship import machine_mark
from fairseq_captrans.stored.teachers import Author, has_unnamed_teacher
from tests.corpus.conftest import SECTIONS

EYES = {"role": "describer", "name": "org/eyes", "licence": "mit"}
TONGUE = {"role": "translator", "name": "org/tongue", "licence": None}
TRANSLATED = ("translated_captions", "de")


def line(image, caption, teacher=None, **more):
    fields = {"image": image, "caption": caption, "written_by": machine_mark(caption)}
    return json.dumps(fields | ({"teacher": teacher} if teacher else {}) | more)


def add(project, section, language, *lines):
    name = f"{len(project.sections)}.jsonl"
    project.write(name, *lines)
    project.sections += f'\n[[{section}]]\n{language} = "{name}"\n'


def prepare_with_a_draft(project):
    project.sections += "\n[[uncaptioned]]\n"
    project.prepare()
    drafts = Drafts([DraftRow(0, "de", "Ein Tier.", (Author(**TONGUE),))])
    return prepare(project.folder / "corpus.toml", project.data, lambda _: drafts)


def files(project):
    return {path.name: path.read_bytes() for path in project.data.iterdir()}


def test_teachers_are_credited_with_the_machine_rows_that_are_kept(project):
    dropped = [line("6.png", "A held-out zebra.", EYES), line("3.png", "...", EYES)]
    corrected = line("4.png", "Corrected.", EYES, written_by=machine_mark("Wrong."))
    add(project, "captions", "en", line("3.png", "A bird.", EYES), *dropped, corrected)
    add(project, "captions", "de", line("3.png", "Ein Vogel.", EYES), corrected)
    add(project, *TRANSLATED, line("3.png", "Ein Spatz.", TONGUE), line("4.png", "Ross.", TONGUE, written_by=""))
    credits = [EYES | {"rows": 2}, TONGUE | {"rows": 2}]
    assert project.prepare()["teachers"] == credits
    assert json.loads(files(project)["teachers.json"]) == {"teachers": credits, "unnamed": 0}
    assert "drafts.jsonl" not in files(project)
    assert not has_unnamed_teacher(project.data, project.data)


def test_a_teacher_of_drafts_and_of_a_file_is_named_once(project):
    add(project, *TRANSLATED, line("3.png", "Ein Spatz.", TONGUE))
    assert prepare_with_a_draft(project)["teachers"] == [TONGUE | {"rows": 2}]


@pytest.mark.parametrize("teacher", ["Ms Lee", {"name": "x"}, EYES | {"name": "\ud800"}, EYES | {"role": []}])
def test_another_kind_of_teacher_changes_no_byte(project, teacher):
    add(project, "captions", "en", line("3.png", "A bird."))
    project.prepare()
    before, project.sections = files(project), SECTIONS
    add(project, "captions", "en", line("3.png", "A bird.", teacher))
    project.prepare()
    assert files(project) == before and "teachers.json" not in before


@pytest.mark.parametrize("others", ["none", "drafts", "a file"])
@pytest.mark.parametrize("unnamed", [None, ("captions", "en"), ("captions", "de"), TRANSLATED])
def test_an_unnamed_teacher_shows_in_either_language_and_beside_others(project, others, unnamed):
    if unnamed:
        add(project, *unnamed, line("3.png", "Hm.", **({"written_by": ""} if unnamed == TRANSLATED else {})))
    if others == "a file":
        add(project, "captions", "en", line("4.png", "A horse.", EYES))
    prepare_with_a_draft(project) if others == "drafts" else project.prepare()
    assert has_unnamed_teacher(project.data, None if others == "a file" else project.data) == bool(unnamed)
    if others == "drafts":
        assert json.loads(files(project)["teachers.json"]) == {"teachers": [TONGUE | {"rows": 1}]}
