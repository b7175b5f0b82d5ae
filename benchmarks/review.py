"""`captrans review` on a large folder, timed in Chromium: until the first photo, and from Enter to the next."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from fairseq_captrans.cli.shared import positive
from fairseq_captrans.formats.output import write_captions
from fairseq_captrans.formats.results import Caption

DIFFERENT_PHOTOS, SIZE, CAPTIONS = 20, (4000, 3000), 20
MILLISECONDS_A_PHOTO = 500  # far less than a speaker takes

# Ends when the next photo is decoded, which is after the caption is on the disk.
_NEXT_PHOTO = """async () => {
  const [photo, box] = ["photo", "caption"].map((id) => document.getElementById(id));
  const [before, start] = [photo.alt, performance.now()];
  box.value = "Ein Hund rennt über eine Wiese.";
  document.getElementById("save").click();
  while (photo.alt === before || photo.hidden) await new Promise((wake) => setTimeout(wake, 1));
  await photo.decode();
  return performance.now() - start;
}"""


def write_photos(folder: Path, count: int) -> list[str]:
    """Links to a few of a phone's size, a thousand to a folder."""
    for number in range(DIFFERENT_PHOTOS):
        Image.effect_noise((400, 300), 20 + number).convert("RGB").resize(SIZE).save(folder / f"{number}.jpg")
    names = [f"photos/{number // 1000}/IMG_{number}.jpg" for number in range(count)]
    for number, name in enumerate(names):
        if number % 1000 == 0:
            (folder / name).parent.mkdir(parents=True)
        os.link(folder / f"{number % DIFFERENT_PHOTOS}.jpg", folder / name)
    return names


def measure(page: Page, photos: Path, file: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "fairseq_captrans", "review", str(photos), "-o", str(file), "--lang", "de"]
    start = time.perf_counter()
    with psutil.Popen([*command, "--order", "random", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            page.goto(next(line for line in server.stderr if line.startswith("Open ")).split()[1])
            page.locator("#photo").wait_for()
            result = {"seconds_to_first_photo": time.perf_counter() - start}
            result["server_cpu_seconds_to_first_photo"] = sum(server.cpu_times()[:2])
            steps = []
            for _ in range(CAPTIONS):
                page.wait_for_timeout(MILLISECONDS_A_PHOTO)
                steps.append(page.evaluate(_NEXT_PHOTO))
            result |= {"median_ms_to_next_photo": statistics.median(steps), "most_ms_to_next_photo": max(steps)}
            start = time.perf_counter()
            page.evaluate("fetch('api/cards?words=wiese').then((answer) => answer.json())")
            result["seconds_to_search"] = time.perf_counter() - start
            return {key: round(value, 2) for key, value in result.items()} | {
                "megabytes": server.memory_info().rss // 10**6
            }
        finally:
            page.goto("about:blank")
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.review", description=__doc__)
    parser.add_argument("--photos", type=positive, default=100_000, metavar="N", help="(default: %(default)s)")
    count = max(parser.parse_args().photos, CAPTIONS + 1)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        caption = Caption("Zwei Männer stehen vor einem großen Haus.", "Two men stand in front of a big house.", -0.5)
        with (folder / "a row for each photo.csv").open("w", encoding="utf-8", newline="") as file:
            write_captions(((photo, caption) for photo in write_photos(folder, count)), "csv", file)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"]).new_page()
        page.set_default_timeout(300_000)
        cases = ("a new file", "a row for each photo")
        print(json.dumps({case: measure(page, folder / "photos", folder / f"{case}.csv") for case in cases}, indent=2))


if __name__ == "__main__":
    main()
