"""Signs that are letters count in every score."""

import json
import shutil

import pytest

from fairseq_captrans.tasks.validation import scored_set
from tests.helpers import write_lines

REFERENCES = ["ta+ kame p+ta 'uki", "ne+ka we+ te'a xe"]
WITHOUT_SIGNS = ["ta kame p ta uki", "ne ka we te a xe"]


def set_letters(data, letters):
    manifest = json.loads((data / "manifest.json").read_text())
    manifest |= {"letters": {"de": letters}, "fingerprint": letters}
    (data / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def data(data):
    content = json.loads((data / "valid.references.json").read_text())
    content["references"]["de"] = [[text] for text in REFERENCES]
    (data / "valid.references.json").write_text(json.dumps(content))
    return data


def test_score_drops_the_signs_with_a_warning_unless_they_are_named(tmp_path, captrans):
    def score(captions, *flags):
        files = write_lines(tmp_path / "captions", *captions), write_lines(tmp_path / "references", *REFERENCES)
        result = captrans("score", files[0], "--refs", files[1], "--lang", "hch", "--json", *flags)
        scores = json.loads(result.stdout)
        return [round(scores[name]) for name in ("CIDEr", "BLEU-1", "chrF")], result.stderr

    figures, said = score(WITHOUT_SIGNS)
    assert figures == [1000, 100, 100]
    assert 'add --letters "+"' in said
    assert "--letters" not in score(WITHOUT_SIGNS, "--letters", "")[1]
    figures, said = score(WITHOUT_SIGNS, "--letters", "+'")
    assert figures[0] < 100 and figures[1] < 20 and figures[2] < 80
    assert "--letters" not in said
    assert score(REFERENCES, "--letters", "+'")[0] == [1000, 100, 100]


def test_evaluate_and_its_controls_follow_the_data(make_run, data, writes, captrans):
    def evaluate(captions):
        writes.append(captions)
        return json.loads(captrans("evaluate", make_run(str(len(runs))), "--split", "valid", "--json").stdout)

    runs = []
    runs.append(evaluate(WITHOUT_SIGNS))
    runs.append(evaluate(WITHOUT_SIGNS[::-1]))
    set_letters(data, "'+")
    runs.append(evaluate(WITHOUT_SIGNS))
    runs.append(evaluate(WITHOUT_SIGNS[::-1]))
    assert [runs[0]["CIDEr"], runs[1]["controls"]["shuffled"]["cider"]] == pytest.approx([1000, 1000])
    assert runs[2]["CIDEr"] == pytest.approx(runs[3]["controls"]["shuffled"]["cider"])
    assert runs[2]["CIDEr"] < 100


def test_runs_whose_data_have_other_letters_are_not_compared(make_run, data, captrans):
    other = shutil.copytree(data, data.with_name("other"))
    set_letters(other, "+")
    runs = make_run("a"), make_run("b", {"method": "pipeline"}, data=str(other), data_fingerprint="+")
    assert 'its data has letters = "+"' in captrans("compare", *runs, "--split", "valid", status=2).stderr


@pytest.mark.parametrize(("letters", "lowest", "highest"), [("", 1000, 1000), ("'+", 0, 100)])
def test_validation_follows_the_data(data, system, letters, lowest, highest):
    set_letters(data, letters)
    task, stats = system(data=data).task, {}
    task._validation._parts = [scored_set(task.data, "valid", task.stream)]
    task._validation._captions = {(0, row): caption for row, caption in enumerate(WITHOUT_SIGNS)}
    task.post_validate(None, stats, None)
    assert lowest <= stats["cider"] <= highest
