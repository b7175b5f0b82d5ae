import json

import pytest
import sacrebleu

from fairseq_captrans.metrics.checks import check_captions
from tests.helpers import write_lines

CAPTIONS = ["Ein Hund läuft.", "ein Hund läuft", "Ein Mann mit einem Hut mit einem Hut", "Eine Frau sitzt auf einer."]
REFERENCES = [["Ein Hund rennt."], ["Eine Katze", "Ein Hund läuft!"], ["Ein Mann mit Hut"], ["Eine Frau sitzt"]]


def test_length_and_shares_are_counted_over_plain_text():
    values, notes = check_captions(CAPTIONS, REFERENCES, "de-AT")
    del values["chrF"]
    assert values == {"mean_length": 4.75, "distinct_percent": 75, "repeating_percent": 25, "unfinished_percent": 25}
    assert (notes["mean_length"], notes["unfinished_percent"]) == ("the references: 3.0", "the references: 0.0")


def test_the_yardstick_counts_every_reference_but_one_a_photo_for_the_distinct_share():
    references = [["a man in a hat and a man in a", "a man"], ["a dog on the grass", "a man", "a dog"]]
    notes = check_captions(["a man", "a dog"], references, "en").notes
    figures = {name: float(note.removeprefix("the references: ")) for name, note in notes.items()}
    assert figures == {"mean_length": 4.2, "distinct_percent": 100, "repeating_percent": 20, "unfinished_percent": 20}


def test_chrf_is_sacrebleus_against_each_photos_best_reference():
    plain = [caption.lower().strip(".") for caption in CAPTIONS]
    best = [texts[-1].lower().strip(".!") for texts in REFERENCES]
    assert check_captions(CAPTIONS, REFERENCES, "de").values["chrF"] == sacrebleu.corpus_chrf(plain, [best]).score


def test_chinese_repeats_by_longer_runs_and_has_no_list_of_words():
    captions = ["一个男人和一个男孩", "穿着红色衣服和红色衣服的人", "一个穿着红衣的人和穿着红衣的人", ""]
    values, notes = check_captions(captions, [["一个人"]] * 4, "zh")
    assert (values["repeating_percent"], values["unfinished_percent"]) == (25, None)
    assert "no list" in notes["unfinished_percent"]


def test_score_prints_the_checks(tmp_path, captrans, monkeypatch):
    monkeypatch.setenv("PATH", "")
    captions, references = write_lines(tmp_path / "a", "a dog on a", ""), write_lines(tmp_path / "b", "a dog", "a cat")
    command = ("score", captions, "--refs", references, "--lang", "en")
    scores = json.loads(captrans(*command, "--json").stdout)
    assert (scores["mean_length"], scores["unfinished_percent"]) == pytest.approx((2, 50))
    assert "unfinished_percent   50.0  the references: 0.0" in captrans(*command).stdout
