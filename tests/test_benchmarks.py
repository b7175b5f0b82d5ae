import json

import pytest
import torch

from benchmarks.runs import minutes_by_stage
from benchmarks.trade import Point, Validation, as_table, rate_of
from fairseq_captrans.stored.run_folder import RunRecord


def test_a_runs_minutes_come_from_its_stages_in_their_order(tmp_path):
    assert minutes_by_stage(tmp_path) == {}  # an ensemble, or a folder of fairseq-train
    seconds = {"translator": 90, "captioner": 30}
    RunRecord(data="", data_fingerprint="", settings={}, stages={stage: [] for stage in seconds}).write(tmp_path)
    for stage, taken in seconds.items():
        (tmp_path / "stages" / stage).mkdir(parents=True)
        (tmp_path / "stages" / stage / "result.json").write_text(json.dumps({"seconds": taken}))
    assert list(minutes_by_stage(tmp_path).items()) == [("translator", 1.5), ("captioner", 0.5)]


def test_a_part_of_the_photos_scores_as_in_the_whole_and_precisions_are_compared_within_a_run():
    captions = ["a dog runs on grass", "a man rides a bike", "two cats sleep"]
    valid = Validation([None] * 3, [[caption] for caption in captions], "en")
    assert valid.ciders(captions[:2]) == valid.ciders(captions)[:2] == pytest.approx([1000, 1000])
    points = [Point("a", "fp32", 1, [10, 20, 60]), Point("a", "int8", 4, [9, 19, 58]), Point("rival", "", 0.5, [1, 3])]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in as_table(points).splitlines()[2:]]
    assert rows[0] == ["a", "fp32", "1.00", "30.0", "15.0", ""]
    assert rows[1] == ["a", "int8", "4.00", "28.7", "14.0", "-1.3 (-2.0 to -1.0)"]
    assert rows[2] == ["rival", "", "0.50", "", "2.0", ""]


def test_a_rate_of_one_core_counts_no_spinning_threads():
    usual, seen = torch.get_num_threads(), []
    torch.set_num_threads(2)
    rate_of(lambda photos: seen.append(torch.get_num_threads()), [None])
    seen.append(torch.get_num_threads())
    torch.set_num_threads(usual)
    assert seen == [1, 1, 2]
