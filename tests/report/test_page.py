"""The report, in a real browser."""

import base64
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fairseq_captrans import Captioner
from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.inference.trained import TrainedModel
from fairseq_captrans.report import page as report_page
from fairseq_captrans.report.thumbnails import Thumbnails
from fairseq_captrans.vision.photos import Photo, content_digest
from tests.helpers import STORED, write_lines

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, captrans):
    """Two runs, of which the second says the same of every photo, and a report on pictures with awkward names."""
    folder = tmp_path_factory.mktemp("report")
    (folder / "photos").mkdir()
    names = [f"{MARKUP}.png", *(f"{number}.png" for number in range(30))]
    for turn, name in enumerate(names):
        Image.open(STORED / "test-0000.png").rotate(11 * turn, fillcolor="white").save(folder / "photos" / name)
    things = ["blaues Quadrat", "roter Ring", "grünes Dreieck"]
    references = [f"</script><script>alert(2)</script>{MARKUP}", *(f"Ein kleines {things[n % 3]}." for n in range(29))]
    write_lines(folder / "valid.txt", *names[:30]), write_lines(folder / "valid.de", *references)
    write_lines(folder / "train.txt", names[30]), write_lines(folder / "train.de", "Ein Ring.")
    sections = ("[[captions]]", 'images = "train.txt"', 'de = "train.de"', "[valid]", 'images = "valid.txt"')
    top = ('pivot = "en"', 'target = "de"', 'photos = "photos"', 'encoder = "pixels"')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPTRANS_CACHE", str(folder / "cache"))
        patch.setenv("PATH", "")
        prepare(write_lines(folder / "corpus.toml", *top, *sections, 'de = "valid.de"'), folder / "deep/data")
        runs = [shutil.copytree(STORED / "run", folder / name) for name in ("first", MARKUP)]
        record = json.loads((runs[1] / "run.json").read_text())
        (runs[1] / "run.json").write_text(json.dumps(record | {"started_from": "another"}))
        with pytest.MonkeyPatch.context() as constant:
            describe = TrainedModel.describe
            constant.setattr(
                TrainedModel,
                "describe",
                lambda *given: [replace(one, caption="Ein roter Ring.") for one in describe(*given)],
            )
            captrans("evaluate", runs[1], "--data", folder / "deep/data")
        captrans("report", *runs, "--data", folder / "deep/data", "-o", folder / "report.html")
    return folder


@pytest.fixture
def visit(browser, folder):
    """Any error, dialog, or request beyond the file itself fails the test."""
    faults, pages = [], []

    def open_page(path=folder / "report.html", **device):
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def scores(page, run):
    texts = page.locator(f"article section:nth-child({run}) .score").all_inner_texts()
    return np.array([float(text.split()[1]) for text in texts])


@pytest.mark.slow
def test_names_and_captions_stay_text_and_every_photo_is_shown(visit, folder, captrans):
    page = visit()
    card = page.locator("article").first
    assert card.locator("h3").inner_text() == f"photos/{MARKUP}.png"
    assert card.locator(".references li").inner_text() == f"</script><script>alert(2)</script>{MARKUP}"
    assert MARKUP in page.locator("#scores th").all_inner_texts()
    [result] = Captioner.load(folder / "first").caption([folder / "photos" / f"{MARKUP}.png"])
    assert card.locator(".caption").all_inner_texts() == [result.caption, "Ein roter Ring."]
    assert card.locator(".pivot").first.inner_text() == result.pivot
    page.click("#more")
    assert page.locator("img").evaluate_all("all => Promise.all(all.map(one => one.decode()))") == [None] * 30
    assert page.locator("#more").is_hidden()
    assert "no better than" in page.locator(".doubt").last.inner_text()


@pytest.mark.slow
def test_photos_are_searched_and_sorted(visit):
    page = visit()
    page.select_option("#order", label="first: best first")
    assert sorted(scores(page, 1), reverse=True) == list(scores(page, 1)) != sorted(scores(page, 1))
    page.select_option("#order", label=f"{MARKUP} most above first")
    leads = list(scores(page, 2) - scores(page, 1))
    assert sorted(leads, reverse=True) == pytest.approx(leads)
    assert leads[0] > leads[-1]
    page.fill("#search", "GRUNES 17.png")
    assert page.locator("#count").inner_text() == "1 of 30 photos"
    assert page.locator("article h3").all_inner_texts() == ["photos/17.png"]


DARKNESS = """canvas => [...Array(16).keys()].map(
    cell => canvas.getContext("2d").getImageData(30 + 60 * (cell % 4), 30 + 60 * (cell >> 2), 1, 1).data[3])"""


@pytest.mark.slow
def test_pointing_at_a_word_shows_the_pivot_words_and_the_regions_that_the_model_weighed(visit, folder):
    [result] = Captioner.load(folder / "first").caption([folder / "photos" / f"{MARKUP}.png"], attention=True)
    tokens, card = result.attention.tokens, visit().locator("article").first
    ends = [0, *(end for end, token in enumerate(tokens, 1) if not token.endswith("@@"))]
    assert card.locator("canvas").is_hidden()
    card.locator(".caption .word").nth(2).hover()

    regions = result.attention.to_regions[ends[2] : ends[3]].mean(axis=0)
    light = 1 - np.array(card.locator("canvas").evaluate(DARKNESS)) / 191
    assert card.locator("canvas").is_visible()
    assert light == pytest.approx(regions / regions.max(), abs=0.02)
    words = result.attention.to_pivot[ends[2] : ends[3], :-1].mean(axis=0)
    shown = card.locator(".pivot .word").evaluate_all(
        "all => all.map(word => +word.style.getPropertyValue('--weight'))"
    )
    assert shown == pytest.approx(words / words.max(), abs=0.01)


@pytest.mark.slow
def test_the_keyboard_reaches_the_words(visit):
    page = visit()
    page.focus("#order")
    for key in ("Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    assert page.locator(".caption .chosen").inner_text() == page.locator(".caption .word").nth(1).inner_text()
    page.keyboard.press("Escape")
    assert page.locator("canvas").first.is_hidden()


@pytest.mark.slow
def test_a_phone_shows_right_to_left_text_and_takes_taps(visit, folder, monkeypatch):
    gallery = report_page.gallery

    def in_arabic(*arguments):
        made = gallery(*arguments)
        weights = base64.b64encode(bytes(range(48))).decode()
        made["photos"][0]["results"][0] = {
            "caption": ["كلب", " يجري", "."],
            "toRegions": weights,
            "grid": 4,
            "cider": 1,
        }
        return made | {"language": "ar"}

    monkeypatch.setattr(report_page, "gallery", in_arabic)
    monkeypatch.setenv("PATH", "")
    (folder / "ar.html").write_text(report_page.report([folder / "first"], data_path=folder / "deep/data"))
    page = visit(folder / "ar.html", viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    words = page.locator("article").first.locator(".caption .word").all()
    lefts = [word.bounding_box()["x"] for word in words]
    assert lefts == sorted(lefts, reverse=True)
    words[0].tap()
    assert page.locator("canvas").first.is_visible()
    page.keyboard.press("ArrowLeft")
    assert page.locator(".chosen").inner_text() == "يجري"


def test_a_photo_is_known_by_its_content_and_not_by_its_name_alone(folder, tmp_path):
    digest = content_digest(Photo(folder / "photos/1.png"))
    assert Thumbnails(folder / "deep/data", [], check_content=True).make("photos/1.png", digest)
    assert not Thumbnails(folder / "deep/data", [], check_content=True).make("photos/2.png", digest)
    assert not Thumbnails(tmp_path, [], check_content=True).make("old/1.png", digest)
    assert Thumbnails(tmp_path, [folder], check_content=True).make("old/1.png", digest)
