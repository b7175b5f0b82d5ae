import csv
import re
import shlex
from pathlib import Path

from PIL import Image

from tests.helpers import ROOT, write_lines

COLOURS = {"red": "红色", "green": "绿色", "blue": "蓝色"}


def test_the_manuals_commands_turn_a_spreadsheet_into_a_bundle_a_report_and_captions(captrans, tmp_path, monkeypatch):
    """As written, but with a small model and the encoder that needs no download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairseq_captrans.corpus.catalog.DEFAULT_ENCODER", "pixels")
    Path("photos").mkdir(), Path("new-photos").mkdir()
    rows = []
    for colour, word in COLOURS.items():
        Image.new("RGB", (99, 99), colour).save(f"new-photos/{colour}.jpg")
        for width in range(20, 60):
            Image.new("RGB", (width, 20), colour).save(f"photos/{colour}{width}.png")
            rows.append(f"{colour}{width}.png,一面{word}的墙")
    write_lines(Path("captions.csv"), "image,zh", *rows)

    manual = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).splitlines():
        _, *words = shlex.split(line)
        captrans(*words, *(["--preset", "tiny", "--", "--max-epoch", 12] if words[0] == "train" else []))

    with open("new-captions.csv", encoding="utf-8-sig") as file:
        captions = {Path(row["image"]).stem: row["caption"] for row in csv.DictReader(file)}
    assert captions == {colour: f"一面{word}的墙。" for colour, word in COLOURS.items()}
    assert "data:image/webp" in Path("report.html").read_text(encoding="utf-8")
