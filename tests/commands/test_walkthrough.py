import csv
import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers import ROOT, write_lines
from tests.teachers.mock_server import start_server
from tests.workflows.test_teaching import COLOURS, colour_of

__all__ = ["start_server"]


@pytest.mark.slow
def test_the_manuals_commands_turn_a_spreadsheet_into_a_bundle_a_report_and_captions(
    captrans, start_server, tmp_path, monkeypatch
):
    """As written, but with a small model, the encoder that needs no download, and a mock for the teachers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairseq_captrans.corpus.catalog.DEFAULT_ENCODER", "pixels")
    monkeypatch.setattr("uvicorn.Server.run", lambda *_, **__: None)  # `review` would wait for Ctrl-C
    Path("photos").mkdir(), Path("new-photos").mkdir()
    rows = []
    for colour, word in COLOURS.items():
        Image.new("RGB", (99, 99), colour).save(f"new-photos/{colour}.jpg")
        for width in range(20, 60):
            Image.new("RGB", (width, 20), colour).save(f"photos/{colour}{width}.png")
            rows += [f"{colour}{width}.png,Die Wand ist {word}"] * (colour != "blue")  # only the teachers know blue
    write_lines(Path("captions.csv"), "image,caption", *rows)
    server = start_server()
    server.answer = lambda asked: f"A {colour_of(asked.picture)} wall." if asked.picture else translate(asked.text)

    manual = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8").replace("\\\n", "")
    manual = re.sub(
        r"--describer \S+ --translator \S+", f"--describer openai:a --translator openai:b --url {server.url}", manual
    )
    small = {
        "learn": ["--preset", "tiny", "--method", "translate-train", "--", "student:", "--max-epoch", 12],
        "review": ["--port", 0],
        "train": ["--preset", "tiny", "--method", "monolingual"],
    }
    for line in "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).splitlines():
        _, *words = shlex.split(line)
        captrans(*words, *small.get(words[0], []))

    with open("new-captions.csv", encoding="utf-8-sig") as file:
        captions = {Path(row["image"]).stem: row["caption"] for row in csv.DictReader(file)}
    assert captions == {colour: f"Die Wand ist {word}." for colour, word in COLOURS.items()}
    assert all("data:image/webp" in Path(page).read_text("utf-8") for page in ("german/report.html", "report.html"))


def translate(request):
    return next(f"Die Wand ist {word}" for colour, word in COLOURS.items() if f"A {colour} wall" in request)
