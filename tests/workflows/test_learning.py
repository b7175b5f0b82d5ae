import csv
import json
import shutil
import tomllib
from contextlib import suppress
from unittest.mock import Mock

import pytest

from fairseq_captrans.formats.authorship import machine_mark
from fairseq_captrans.stored.manifest import PHOTO_FOLDERS, read_manifest
from fairseq_captrans.stored.run_folder import BEST_CHECKPOINT, RunRecord
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.workflows.learning import steps
from fairseq_captrans.workflows.learning.project import Project, Request
from tests.helpers import STORED, write_lines, write_photo

WORDS = ["Hund", "Katze", "Vogel", "Pferd"]


@pytest.fixture
def inputs(tmp_path):
    for number in range(30):
        write_photo(tmp_path / "photos" / f"{number}.png", number)
    rows = [f"{number}.png,Ein {WORDS[number % 4]} läuft." for number in range(24)]
    return Request(write_lines(tmp_path / "mine.csv", "image,caption", *rows), tmp_path / "photos", "de", "pixels", {})


class Stopped(Exception):
    pass


def start(folder, request):
    """As far as the preparing of the data."""
    with pytest.MonkeyPatch.context() as patch, suppress(Stopped):
        patch.setattr(steps, "_prepare", Mock(side_effect=Stopped))
        steps.learn(request, folder, Mock())
    return Project(folder, request)


def settings(project):
    return tomllib.loads(project.corpus.read_text())


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_learn_makes_an_unscored_model_from_a_teacher_and_no_caption(inputs, captrans, tmp_path):
    out, nothing = tmp_path / "out", write_lines(inputs.captions, "image,caption")
    command = "learn", nothing, inputs.photos, "--lang", "de", "-o", out, "--encoder", "pixels", "--preset", "tiny"
    said = captrans(*command, "--describer", STORED / "bundle").stdout
    assert "The model has no score" in said
    assert len(rows_of(out / "captions.csv")) == 30
    assert "CIDEr |" not in (out / "bundle/README.md").read_text()
    assert not (out / "report.html").exists()
    assert "report.html" not in said


@pytest.mark.slow
def test_learn_leaves_all_it_promises_goes_on_and_learns_from_corrections(inputs, captrans, tmp_path):
    out = tmp_path / "out"
    command = "learn", inputs.captions, inputs.photos, "--lang", "de", "-o", out, "--encoder", "pixels"
    command += "--preset", "tiny", "--max-epoch", 1
    said = captrans(*command).stdout
    assert "the caption of the most similar photo: CIDEr" in said
    assert "What would help most: a describer" in said
    assert "similar photos" in (out / "bundle/README.md").read_text()
    assert "data:image/webp" in (out / "report.html").read_text()
    others = [inputs.photos / f"{number}.png" for number in range(24, 30)]
    by_bundle = map(json.loads, captrans("caption", out / "bundle", *others, "--format", "jsonl").stdout.splitlines())
    written = {row["image"]: row["caption"] for row in rows_of(out / "captions.csv")}
    assert written == {f"photos/{photo.name}": line["caption"] for photo, line in zip(others, by_bundle, strict=True)}

    assert captrans(*command).stderr.count("finished already") == 5
    assert not (out / "earlier").exists()

    old = f'"photos/24.png","{written["photos/24.png"]}"'
    (out / "captions.csv").write_text((out / "captions.csv").read_text().replace(old, "photos/24.png,Ein Fisch."))
    captrans(*command, "--dry-run")
    assert rows_of(out / "corrected.csv") == [
        {"image": "photos/24.png", "caption": "Ein Fisch.", "written_by": "corrected"}
    ]
    assert json.loads((out / "data.new/summary.json").read_text())["train"]["uncaptioned"] == 5
    assert [path.name for path in out.glob("earlier/*/*")] == ["captions.csv"]


@pytest.fixture
def pretend(monkeypatch):
    """`learn`, with a run and a bundle that only say which data they had."""

    def train(data, run):
        fingerprint = read_manifest(data).fingerprint
        if not run.exists():
            RunRecord(data=str(data), data_fingerprint=fingerprint, settings={}, stages={}).write(run)
            (run / BEST_CHECKPOINT).write_text(fingerprint)
        assert (run / BEST_CHECKPOINT).read_text() == fingerprint
        return ""

    monkeypatch.setattr(steps, "export", shutil.copytree)
    monkeypatch.setattr(steps, "report", lambda _: "")
    monkeypatch.setattr(steps, "_caption_the_others", lambda _: 0)
    return lambda folder, request: steps.learn(request, folder, train)


@pytest.mark.parametrize("gone", [[], ["data"], ["report.html", "bundle", "data"], ["run"]])
@pytest.mark.slow
def test_new_captions_get_a_new_model_whatever_a_kill_or_the_user_has_removed(inputs, pretend, tmp_path, gone):
    out = tmp_path / "out"
    pretend(out, inputs)
    old = read_manifest(out / "data").fingerprint
    for name in gone:
        (out / name).rename(tmp_path / name)
    inputs.captions.write_text(inputs.captions.read_text() + "24.png,Ein Fisch.\n")
    pretend(out, inputs)
    assert (out / "bundle" / BEST_CHECKPOINT).read_text() == read_manifest(out / "data").fingerprint != old
    assert {path.name for path in out.glob("earlier/1/*")} >= {"run", "bundle", "report.html"} - set(gone)
    assert not (out / "data.new").exists()


def test_moved_photos_keep_their_model_and_are_found_in_their_new_place(inputs, pretend, tmp_path):
    out = tmp_path / "out"
    pretend(out, inputs)
    (tmp_path / "disk").mkdir()
    pretend(out, inputs._replace(photos=inputs.photos.rename(tmp_path / "disk/photos")))
    assert str(tmp_path / "disk") in json.loads((out / "data" / PHOTO_FOLDERS).read_text())
    assert sorted(path.name for path in out.iterdir()) == ["bundle", "corpus.toml", "data", "report.html", "run"]


def test_only_what_a_person_changed_or_accepted_is_kept_as_a_correction(inputs, tmp_path):
    project, mark = start(tmp_path / "out", inputs), machine_mark("Ein Tier.")
    lines = [f"24.png,Ein Tier.,{mark}", f"25.png,=Ein Fisch,{mark}", "26.png,Ein Tier.,accepted", f"27.png,,{mark}"]
    for _ in range(2):
        write_lines(project.captions, "image,caption,written_by", *lines)
        start(project.folder, inputs)
    assert [list(row.values())[:2] for row in rows_of(project.corrected)] == [
        ["25.png", "'=Ein Fisch"],
        ["26.png", "Ein Tier."],
    ]
    assert [section["de"] for section in settings(project)["captions"]] == [str(inputs.captions), "corrected.csv"]
    assert (project.folder / "earlier/1/captions.csv").read_text().splitlines()[1:] == lines

    start(project.folder, inputs._replace(teachers={"describer": "eye"}))
    assert (len(settings(project)["captions"]), settings(project)["teachers"]) == (2, {"describer": "eye"})


def test_a_second_correction_replaces_the_first_and_notes_are_not_lost(inputs, tmp_path):
    inputs = inputs._replace(captions=inputs.captions.rename(tmp_path / "all_corrected.csv"))
    project, header = start(tmp_path / "out", inputs), "image,caption,written_by"
    write_lines(project.corrected, f"{header},notes", "24.png,Ein Fsich.,corrected,ask", "25.png,Ein Wal.,corrected,")
    write_lines(project.captions, header, f"24.png,Ein Fisch.,{machine_mark('Ein Tier.')}")
    start(project.folder, inputs)
    assert [row["caption"] for row in rows_of(project.corrected)] == ["Ein Wal.", "Ein Fisch."]
    assert rows_of(project.folder / "earlier/1/corrected.csv")[0]["notes"] == "ask"
    assert settings(project)["captions"][-1] == {"de": "corrected.csv"}


def test_the_last_correction_can_be_taken_back(inputs, tmp_path):
    project, header = start(tmp_path / "out", inputs), "image,caption,written_by"
    untouched = project.corpus.read_text()
    write_lines(project.corrected, header, "24.png,Ein Wal.,corrected")
    assert len(settings(start(project.folder, inputs))["captions"]) == 2
    write_lines(project.corrected, header)
    assert start(project.folder, inputs).corpus.read_text() == untouched


def test_corrections_in_another_column_are_not_put_away_in_silence(inputs, tmp_path, capsys):
    project, mark = start(tmp_path / "out", inputs), machine_mark("Ein Tier.")
    write_lines(project.captions, "image,caption,written_by,better", f"24.png,Ein Tier.,{mark},Ein Wal.")
    start(project.folder, inputs)
    assert f"no new correction in its column `caption`. It is now in {project.folder}" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["corrected.csv", "captions.csv"])
def test_corrections_do_not_pass_for_those_of_another_language(inputs, tmp_path, name):
    project = start(tmp_path / "out", inputs._replace(language="ge"))
    assert settings(start(project.folder, inputs))["target"] == "de"
    write_lines(project.folder / name, "image,caption,written_by", "24.png,Ein Wal.,corrected")
    with pytest.raises(UserError, match="corrections in 'de', not 'fr'"):
        start(project.folder, inputs._replace(language="fr"))
    project.corpus.write_text(project.corpus.read_text().replace('"de"', '"gsw"').replace("\nde =", "\ngsw ="))
    assert settings(start(project.folder, inputs._replace(language="gsw")))["captions"][1] == {"gsw": "corrected.csv"}


def test_machine_captions_do_not_become_a_persons_by_losing_their_column(inputs, tmp_path):
    project = start(tmp_path / "out", inputs)
    write_lines(project.captions, "image,caption", "24.png,Ein Tier.")
    with pytest.raises(UserError, match="written_by is gone"):
        start(project.folder, inputs)
    assert (project.captions.exists(), project.corrected.exists()) == (True, False)


def test_files_without_a_row_add_nothing_and_a_workbook_is_not_passed_over_in_silence(inputs, tmp_path, capsys):
    project = start(tmp_path / "out", inputs)
    for path in (project.captions, project.corrected, project.folder / "captions.xlsx"):
        write_lines(path, "image,caption,written_by")
    assert len(settings(start(project.folder, inputs))["captions"]) == 1
    assert "captions.xlsx are not picked up" in capsys.readouterr().err


def test_a_second_command_leaves_the_corpus_of_a_running_one_alone_and_a_lock_is_no_content(inputs, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.corpus.toml.lock").touch()
    project = start(tmp_path / "out", inputs)
    with only_writer(project.corpus), pytest.raises(UserError, match="another command"):
        start(project.folder, inputs._replace(teachers={"describer": "eye"}))
    assert "teachers" not in settings(project)


def test_an_edited_corpus_file_is_kept_and_never_overruled_in_silence(inputs, tmp_path):
    project = start(tmp_path / "out", inputs)
    project.corpus.write_text(project.corpus.read_text().replace("# extra_words", "extra_words"))
    assert settings(start(project.folder, inputs))["extra_words"] == 3000
    with pytest.raises(UserError, match="disagrees with the command about --describer"):
        start(project.folder, inputs._replace(teachers={"describer": "eye"}))

    moved = inputs._replace(photos=inputs.photos.rename(tmp_path / "moved"), teachers={"describer": "eye"})
    edited = project.corpus.read_text().replace(str(inputs.photos), str(moved.photos))
    write_lines(project.corpus, edited, "[teachers]", 'describer = "eye"')
    assert settings(start(project.folder, moved))["extra_words"] == 3000
    other = Request(shutil.copy(inputs.captions, tmp_path / "2.csv"), tmp_path, "fr", "siglip", moved.teachers)
    with pytest.raises(UserError, match="about CAPTIONS and PHOTO_DIR and --lang and --encoder"):
        start(project.folder, other)


def test_a_model_to_learn_from_is_checked_before_any_photo_is_encoded(inputs, tmp_path):
    project = start(tmp_path / "out", inputs)
    shutil.copytree(STORED / "bundle", project.bundle)
    start(project.folder, inputs._replace(start=STORED / "bundle"))
    for request, problem in [
        (inputs._replace(start=project.bundle), "would replace this one"),
        (inputs._replace(teachers={"describer": str(project.bundle)}), "would replace this one"),
        (inputs._replace(start=inputs.photos), "neither a run nor a bundle"),
        (inputs._replace(start=STORED / "bundle", encoder=None), "Give --encoder pixels"),
    ]:
        with pytest.raises(UserError, match=problem):
            start(project.folder, request)


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        (["image,en,de", "1.png,A dog.,Ein Hund.", "2.png,,"], "triplets"),
        (["image,en,de", "1.png,A dog.,Ein Hund.", "2.png,,Eine Katze."], "captions"),
        (["image,de,notes", "1.png,Ein Hund.,Taken on a long walk."], "captions"),
        (["image,caption", "1.png,Ein Hund."], "captions"),
    ],
)
def test_english_beside_every_caption_makes_triplets(inputs, tmp_path, capsys, lines, kind):
    write_lines(inputs.captions, *lines)
    assert settings(start(tmp_path / "out", inputs)).keys() & {"triplets", "captions"} == {kind}
    assert ("beside only some captions" in capsys.readouterr().err) == ("2.png,,Eine Katze." in lines)


def test_mistakes_are_refused_before_anything_is_written(inputs, tmp_path):
    own, out = shutil.copy(inputs.captions, tmp_path / "captions.csv"), tmp_path / "out"
    for folder, request, problem in [
        (tmp_path, inputs._replace(captions=own), "where the new captions would go"),
        (tmp_path, inputs, "neither empty nor"),
        (out, inputs._replace(captions=tmp_path / "gone.csv"), "no such file"),
        (out, inputs._replace(photos=inputs.captions), "not a folder"),
        (out, inputs._replace(language="German?"), "codes of two languages"),
        (out, inputs._replace(encoder="eyes"), "unknown encoder"),
        (out, inputs._replace(teachers={"url": "http://me:secret@localhost/v1"}), "a password"),
    ]:
        with pytest.raises(UserError, match=problem):
            start(folder, request)
    assert not out.exists()
