import json
import shutil

import pytest
from pycocoevalcap.cider.cider import Cider

from fairseq_captrans.metrics.meteor import meteor, meteor_modules
from fairseq_captrans.metrics.scores import score_captions
from tests.helpers import write_lines

CAPTIONS = ["Ein Hund läuft im Schnee.", "Zwei Kinder spielen!", "Eine Frau liest ein Buch"]
FIRST = ["ein brauner Hund rennt", "zwei Kinder spielen Ball", "eine Frau sitzt im Park"]
SECOND = ["Ein Hund läuft im Schnee", "Kinder auf einer Wiese", "Die Frau liest ein Buch."]
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")


@pytest.fixture
def no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.fixture
def score(captrans, no_java):
    def call(captions, *references, status=0):
        result = captrans("score", captions, "--refs", *references, "--lang", "de", "--json", status=status)
        return result.stderr if status else json.loads(result.stdout)

    return call


@pytest.fixture
def expected(no_java):
    return score_captions(CAPTIONS, list(zip(FIRST, SECOND, strict=True)), "de").as_json()


def test_cider_is_pycocoevalcaps_over_plain_text_and_every_reference(expected):
    def plain(text):
        return text.lower().strip(".!")

    truths = {row: [plain(FIRST[row]), plain(SECOND[row])] for row in range(3)}
    assert expected["CIDEr"] == 100 * Cider().compute_score(truths, dict(enumerate([plain(c)] for c in CAPTIONS)))[0]
    assert expected["BLEU-1"] == pytest.approx(100 * 2.718281828 ** (1 - 14 / 13))


def test_what_cannot_be_computed_is_null_with_a_reason(no_java):
    scores = score_captions(CAPTIONS[:1], [SECOND[:1]], "de")
    assert scores.values["BLEU-4"] == pytest.approx(100)
    for name in ("METEOR", "CIDEr", "SPICE"):
        assert scores.values[name] is None
        assert scores.notes[name]


def test_plain_files_are_matched_by_line(tmp_path, score, expected):
    files = [write_lines(tmp_path / name, *lines) for name, lines in zip("abc", (CAPTIONS, FIRST, SECOND), strict=True)]
    assert score(*files) == expected
    write_lines(files[2], *SECOND[:2])
    assert f"{files[0]}, line 3: this file has 3 lines, but {files[2]} has 2" in score(*files, status=2)


def test_files_that_name_their_photos_are_matched_by_name_or_id(tmp_path, score, expected):
    images = [{"id": 70 + row, "file_name": f"p{row}.jpg"} for row in range(3)]
    annotations = [{"image_id": 70 + row, "caption": texts[row]} for texts in (FIRST, SECOND) for row in (2, 0, 1)]
    (tmp_path / "refs.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    (tmp_path / "ids.json").write_text(json.dumps([{"image_id": 70 + n, "caption": c} for n, c in enumerate(CAPTIONS)]))
    named = write_lines(tmp_path / "named.txt", *(f"some/where/p{n}.jpg\t{c}" for n, c in enumerate(CAPTIONS)))
    assert score(tmp_path / "ids.json", tmp_path / "refs.json") == expected
    assert score(named, tmp_path / "refs.json") == expected

    write_lines(named, "p0.jpg\tein Hund", "p9.jpg\teine Katze")
    assert "line 2: there is no reference for 'p9.jpg'" in score(named, tmp_path / "refs.json", status=2)
    write_lines(named, "p0.jpg\tein Hund", "p0.jpg\teine Katze")
    assert "line 2: 'p0.jpg' has a second caption" in score(named, tmp_path / "refs.json", status=2)
    assert "does not name its photos" in score(write_lines(tmp_path / "plain", *CAPTIONS), named, status=2)


@needs_java
def test_meteor_stems_in_the_captions_language():
    captions, references = ["kleine hunde", "xx"], [["kleiner hund"], ["yy", "xx"]]
    assert meteor(captions, references, "de") > meteor(captions, references, "sw") + 20 > 20
    assert meteor(["hundar", ""], [["hundarna"], ["katt"]], "swe") > 0


@pytest.mark.parametrize(
    ("language", "modules"),
    [("de-CH", "exact stem"), ("nb", "exact stem"), ("eng", "exact stem synonym paraphrase"), ("sw", "exact")],
)
def test_meteors_modules_follow_the_language_in_any_spelling(language, modules):
    assert list(meteor_modules(language)) == modules.split()
