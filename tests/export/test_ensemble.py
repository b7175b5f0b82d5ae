import json
import re
import shutil

import pytest

from fairseq_captrans import Captioner
from fairseq_captrans.export.ensembling import write_ensemble
from tests.commands.test_fairseq import TASK, lines
from tests.helpers import STORED, run


def test_an_ensemble_is_a_run_that_captions_as_fairseq_does_with_its_members(demo, captrans, tmp_path):
    direct, both = tmp_path / "direct", tmp_path / "both"
    captrans("train", demo.data, "-o", direct, "--method", "monolingual", "--preset", "tiny", "--max-epoch", 1)
    captrans("ensemble", direct, demo.run, "-o", both)
    captrans("evaluate", both, "--split", "test", "-o", tmp_path / "test.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "test.jsonl").read_text().splitlines()]
    for path in (f"{direct}/checkpoint_best.pt:{demo.run}/checkpoint_best.pt", both / "checkpoint_best.pt"):
        output = run("fairseq-generate", demo.data, *TASK, "--path", path, "--beam", 3).stdout
        assert lines(output, "D") == [row["caption"] for row in rows]
        assert lines(output, "PIVOT") == [row["pivot"] for row in rows]

    photos = [demo.folder / "photos" / "test-0000.png"]
    alone = [Captioner.load(member).caption(photos)[0].score for member in (direct, demo.run)]
    assert alone[0] < rows[0]["score"] < alone[1]
    shutil.rmtree(direct)
    captrans("export", both, "-o", tmp_path / "bundle")
    assert re.findall(r"Method: (\w+)", (tmp_path / "bundle/README.md").read_text()) == ["monolingual", "joint"]
    [result] = Captioner.load(tmp_path / "bundle").caption(photos, attention=True)
    assert (result.caption, result.score) == (rows[0]["caption"], pytest.approx(rows[0]["score"], abs=1e-2))
    assert result.attention.to_pivot.sum(axis=1) == pytest.approx(1, abs=1e-3)

    dictionary = tmp_path / "bundle/dict.de.txt"
    dictionary.write_bytes(b"".join(reversed(dictionary.read_bytes().splitlines(keepends=True))))
    assert "another target dictionary" in captrans("caption", tmp_path / "bundle", *photos, status=2).stderr


def test_members_that_do_not_fit_are_refused_and_no_run_is_replaced(demo, captrans, tmp_path):
    for members, output, message in [
        ([demo.run], tmp_path, "two runs or more"),
        ([demo.run, STORED / "run"], tmp_path, "other dictionaries or features"),
        ([demo.run, demo.run / "stages/captioner"], tmp_path, "writes the pivot language"),
        ([demo.run, demo.run], demo.run, "which `captrans ensemble` did not write"),
    ]:
        assert message in captrans("ensemble", *members, "-o", output, status=2).stderr


@pytest.mark.slow
def test_an_ensemble_is_replaced_with_its_evaluations_but_not_with_a_users_file_among_them(captrans, tmp_path):
    command = "ensemble", STORED / "run", STORED / "run", "-o", tmp_path / "both"
    captrans(*command)
    captrans("evaluate", tmp_path / "both", "--data", STORED / "data")
    assert (tmp_path / "both/evaluations/valid.json").is_file()
    captrans(*command)
    notes = tmp_path / "both/evaluations/notes.txt"
    assert not (tmp_path / "both/evaluations/valid.json").exists()
    notes.write_text("mine")
    assert "did not write" in captrans(*command, status=2).stderr
    assert notes.read_text() == "mine"


def test_an_ensemble_keeps_its_weights_and_a_heavy_member_has_its_way(captrans, tmp_path):
    def caption(model):
        return Captioner.load(model).caption([STORED / "test-0000.png"])[0]

    members = STORED / "auto", STORED / "run"
    for weights, member in zip([(1e6, 1), (1, 1e6)], members, strict=True):
        write_ensemble(members, tmp_path / "both", weights)
        assert caption(tmp_path / "both").score == pytest.approx(caption(member).score, abs=1e-3)
    assert caption(members[0]).score != pytest.approx(caption(members[1]).score, abs=1e-2)
    assert (
        "one weight for each" in captrans("ensemble", *members, "-o", tmp_path, "--weights", "1,2,3", status=2).stderr
    )
