"""`captrans caption` as a batch job."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO

from fairseq_captrans import Caption, UserError
from fairseq_captrans.cli.photo_names import given_photos, read_names
from fairseq_captrans.formats.output import write_captions
from fairseq_captrans.inference.trained import TrainedModel
from tests.helpers import STORED

RUN = STORED / "run"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number in range(70):
        Image.new("RGB", (8, 8), (3 * number, 0, 200)).save(f"photos/{number:012}.png")
    return sorted(Path("photos").iterdir())


@pytest.fixture
def batches(monkeypatch):
    """The sizes of the batches that the model is given. A size of None in it makes the next but one end in Ctrl-C."""
    sizes, describe = [], TrainedModel.describe

    def counted(self, features, *arguments, **options):
        if sizes[-2:-1] == [None]:
            raise KeyboardInterrupt
        sizes.append(len(features))
        return describe(self, features, *arguments, **options)

    monkeypatch.setattr(TrainedModel, "describe", counted)
    return sizes


def test_a_stopped_job_goes_on_and_ends_as_if_it_had_never_stopped(photos, batches, captrans):
    expected = captrans("caption", RUN, "photos").stdout
    batches[:] = [None]
    captrans("caption", RUN, "photos", "-o", "out.txt", status=130)
    assert not Path("out.txt").exists()
    journal = Path("out.txt.partial")
    journal.write_bytes(journal.read_bytes()[:-9])  # as a kill tears it
    batches.clear()
    captrans("caption", RUN, "photos", "-o", "out.txt")
    assert batches == [70 - 63]
    assert Path("out.txt").read_text() == expected
    assert sorted(path.name for path in Path().iterdir()) == ["out.txt", "photos"]


def test_failures_are_listed_and_only_they_and_changed_photos_are_done_again(photos, batches, captrans):
    photos[3].write_text("no photo")
    captrans("caption", RUN, "photos", "-o", "out.jsonl", status=1)
    assert Path("out.jsonl.failures.txt").read_text().startswith(f"{photos[3]}\tcannot read this photo")
    assert len(Path("out.jsonl").read_text().splitlines()) == 69

    batches.clear()
    captrans("caption", RUN, "photos", "-o", "out.jsonl", "--beam", 1, status=1)
    assert sum(batches) == 69
    for changed in photos[3:5]:
        shutil.copy(STORED / "test-0000.png", changed)
    batches.clear()
    captrans("caption", RUN, "photos", "-o", "out.jsonl")
    assert batches == [2]
    assert [json.loads(line)["image"] for line in Path("out.jsonl").read_text().splitlines()] == list(map(str, photos))
    assert not Path("out.jsonl.failures.txt").exists()


def test_somebodys_file_is_not_taken_for_a_journal(photos, captrans):
    Path("out.txt.partial").write_text("notes")
    assert "Move it" in captrans("caption", RUN, photos[0], "-o", "out.txt", status=2).stderr
    assert Path("out.txt.partial").read_text() == "notes"


@pytest.mark.parametrize("arguments", [["-"], []])
def test_names_come_from_standard_input(photos, captrans, monkeypatch, arguments):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{photos[1]}\ngone.png\n{photos[0]}\n".encode())))
    result = captrans("caption", RUN, *arguments, status=1)
    assert result.stdout == captrans("caption", RUN, photos[1], photos[0]).stdout
    assert "gone.png: cannot read this photo (it does not exist)" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\0"])
def test_a_list_of_names_is_read_however_it_was_saved(encoding, end):
    assert read_names(f"a b.jpg{end}{end}狗.png".encode(encoding)) == [Path("a b.jpg"), Path("狗.png")]


def test_pycocotools_loads_the_results(photos, captrans):
    images = [{"id": number} for number in range(3)]
    Path("truth.json").write_text(json.dumps({"info": {}, "images": images, "annotations": []}))
    captrans("caption", RUN, *photos[:3], "-o", "results.json")
    assert sorted(COCO("truth.json").loadRes("results.json").imgToAnns) == [0, 1, 2]


def test_a_csv_file_opens_in_excel(photos, captrans):
    captrans("caption", RUN, photos[0], "-o", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfimage,caption,pivot,score,written_by,confidence\r\n")
    [row] = csv.DictReader(io.StringIO(Path("out.csv").read_text(encoding="utf-8-sig")))
    assert f"{row['image']}\t{row['caption']}\n" == captrans("caption", RUN, photos[0]).stdout
    assert float(row["score"]) < 0 < float(row["confidence"]) < 1


def test_unsure_photos_get_no_row_and_no_sidecar_whatever_the_format(photos, captrans):
    lines = captrans("caption", RUN, "photos", "--format", "jsonl").stdout.splitlines()
    confidences = {line["image"]: line["confidence"] for line in map(json.loads, lines)}
    least = sorted(confidences.values())[40]
    sure = [photo for photo, confidence in confidences.items() if confidence >= least]
    assert 0 < len(sure) < 70
    result = captrans("caption", RUN, "photos", "--min-confidence", least, "--sidecar", "xmp")
    assert [line.partition("\t")[0] for line in result.stdout.splitlines()] == sure
    assert sorted(map(str, Path("photos").glob("*.xmp"))) == [f"{photo}.xmp" for photo in sure]
    assert f"{70 - len(sure)} photos have a confidence below" in result.stderr

    photos[0].write_text("no photo")  # a failure keeps the journal, from which the second job takes all the others
    for threshold, expected in [(1, []), (least, [photo for photo in sure if photo != str(photos[0])])]:
        result = captrans("caption", RUN, "photos", "--min-confidence", threshold, "-o", "out.jsonl", status=1)
        assert [json.loads(line)["image"] for line in Path("out.jsonl").read_text().splitlines()] == expected
    assert "69 photos were captioned earlier" in result.stderr


def test_repeating_a_job_that_has_only_unsure_photos_left_keeps_its_results(photos, captrans):
    lines = captrans("caption", RUN, "photos", "--format", "jsonl").stdout.splitlines()
    least = sorted(json.loads(line)["confidence"] for line in lines)[40]
    command = ("caption", RUN, "photos", "--sidecar", "txt", "-o", "out.jsonl", "--min-confidence")
    captrans(*command, least, "--skip-captioned")
    first = Path("out.jsonl").read_text()
    result = captrans(*command, least, "--skip-captioned")
    assert Path("out.jsonl").read_text() == first != ""
    assert "have a confidence below" in result.stderr
    captrans(*command, 1)  # this judges every photo, so the earlier rows are out of date
    assert Path("out.jsonl").read_text() == ""


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @a", "' @a"),
        ("-2", "'-2"),
        ("＋1", "'＋1"),
        ("a;=1", "a;'=1"),
        ('a-b, "c"', 'a-b, "c"'),
    ],
)
def test_no_cell_becomes_a_formula(text, cell):
    file = io.StringIO()
    write_captions([(text, Caption(text, text, -1.0))], "csv", file)
    assert list(csv.reader(io.StringIO(file.getvalue())))[1][:4] == [cell, cell, cell, "-1.0"]


def test_options_may_stand_before_and_among_the_photos(photos, captrans):
    assert len(captrans("caption", RUN, "--beam", 1, photos[0], "--format", "jsonl", photos[1]).stdout.split("}")) == 3


def test_whatever_follows_two_dashes_is_a_photo_and_our_files_are_scored_as_written(photos, captrans):
    shutil.copy(photos[0], "-a.png")
    lines = captrans("caption", RUN, "--beam", 1, "--", "-a.png", photos[1]).stdout
    assert [line.partition("\t")[0] for line in lines.splitlines()] == ["-a.png", str(photos[1])]
    Path("refs.tsv").write_text(lines)
    captrans("caption", RUN, "--beam", 1, "-o", "o.csv", "--", "-a.png", photos[1])
    scoring = ("--refs", "refs.tsv", "--lang", "de", "--json")
    assert captrans("score", "o.csv", *scoring).stdout == captrans("score", "refs.tsv", *scoring).stdout


def test_a_job_whose_photos_are_all_gone_keeps_the_earlier_results(photos, captrans, monkeypatch):
    captrans("caption", RUN, photos[0], "-o", "out.csv")
    earlier = Path("out.csv").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"unmounted/a.png")))
    captrans("caption", RUN, "-", "-o", "out.csv", status=1)
    assert Path("out.csv").read_bytes() == earlier


def test_a_list_from_find_or_an_editor_gives_each_photo_once(photos, monkeypatch):
    listed = f'photos\n{photos[0]} \n"{photos[1]}"\n'
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(listed.encode())))
    assert given_photos([]) == photos


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_list_in_wide_characters_is_not_split_into_letters(encoding):
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read_names("/狗.png\n".encode(encoding))


def test_what_would_go_wrong_in_silence_is_refused(photos, captrans):
    Path("empty").mkdir()
    shutil.copy(photos[7], "7.png")
    for arguments, message in [
        (["photos", "empty"], "empty: no photos here"),
        (["photos", "7.png", "-o", "out.json"], "would have one COCO id"),
        (["photos", "-o", "out.ods"], "end in .xlsx or .csv"),
        (["photos", "--format", "xlsx"], "a workbook needs a file"),
        (["photos", "--sidecar-name", "stem"], "Add --sidecar xmp"),
    ]:
        assert message in captrans("caption", RUN, *arguments, status=2).stderr


def test_a_name_that_is_not_utf8_leaves_the_file_valid(photos, captrans):
    name = os.fsdecode("狗.png".encode("gbk"))
    shutil.copy(photos[0], name)
    captrans("caption", RUN, name, "-o", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text(encoding="utf-8"))["image"] == name
