import pytest
from playwright.sync_api import expect

from fairseq_captrans.evaluation.before_and_after import BeforeAndAfter
from fairseq_captrans.workflows.reviewing.retraining import Retraining, Status
from tests.helpers import STORED, write_lines, write_photo
from tests.review.conftest import running
from tests.review.speaker import cells_of, peoples

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def visit(browser, serving):
    """Any error, dialog, or request to another place fails the test."""
    faults, pages = [], []

    def open_page(client, ending="", **device):
        url = str(client.base_url)
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.removeprefix("blob:").startswith(url) or faults.append(request))
        page.goto(f"{url}/{ending}")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def at(page, number):
    expect(page.get_by_alt_text(f"Photo {number}.png")).to_be_visible()
    return page.get_by_role("textbox", name="Caption")


def press(page, key, then):
    page.keyboard.press(key)
    return at(page, then)


def test_everything_is_done_from_the_keyboard(serving, visit, file):
    rows = [f"{n}.png,Ein Tier.,An animal.,machine,Ein Wesen.,0.1" for n in range(10)]
    write_lines(file, "image,caption,pivot,written_by,suggestion,confidence", *rows)
    page = visit(serving())
    expect(at(page, 0)).to_have_accessible_description("The model is unsure The model, in another language An animal.")
    press(page, "Enter", then=1)
    page.keyboard.type(" Es läuft.")
    expect(press(page, "Alt+ArrowUp", then=1)).to_have_value("Ein Wesen.")
    expect(press(page, "Alt+ArrowDown", then=1)).to_have_value("Ein Tier. Es läuft.")
    press(page, "Enter", then=2)
    press(page, "PageDown", then=3)
    press(page, "Alt+Enter", then=4)
    press(page, "Alt+ArrowDown", then=4)
    press(page, "Enter", then=5)
    press(page, "Enter", then=6)
    press(page, "Control+z", then=5)
    expect(press(page, "PageUp", then=4)).to_have_value("Ein Wesen.")
    expect(page.locator("#done")).to_have_text("3 of 10 captioned")
    assert [(row[1], row[3]) for row in cells_of(file)[1:7]] == [
        *[("Ein Tier.", "accepted"), ("Ein Tier. Es läuft.", "corrected"), ("", "skipped"), ("", "unusable")],
        *[("Ein Wesen.", "accepted"), ("Ein Tier.", "machine")],
    ]
    page.keyboard.down("Enter")
    at(page, 5)
    page.keyboard.down("Enter")  # held down
    page.keyboard.up("Enter")
    for number in range(6, 10):
        press(page, "PageDown", then=number)
    page.keyboard.press("PageDown")
    expect(page.get_by_role("heading", name="You have been through every photo")).to_be_focused()
    assert len(peoples(file)) == 3


def test_input_methods_right_to_left_and_a_phone(serving, visit, file):
    phone = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
    page = visit(serving(token="a#b%c", language="fa"), **phone)
    page.get_by_label("Token").fill("a#b%c")
    page.get_by_role("button", name="Open").tap()
    box = at(page, 0)
    expect(box).to_have_css("direction", "rtl")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "いぬ", "selectionStart": 2, "selectionEnd": 2})
    keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    keyboard.send("Input.insertText", {"text": "犬"})
    keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    expect(page.locator("#save")).to_be_in_viewport()
    assert peoples(file) == []
    page.keyboard.insert_text(" می\u200cدود")
    keyboard.send("Input.dispatchKeyEvent", {"type": "char", "text": "\r"})  # a line break, and no key
    at(page, 1)
    assert peoples(file) == [("0.png", "犬 می\u200cدود")]


def test_text_survives_a_failed_save_a_reload_and_a_second_tab(serving, visit, file):
    client = serving(token="a#b")
    page = visit(client, "#token=a%23b")
    at(page, 0).fill("Ein Hund.")
    assert "token" not in page.url
    (obstacle := file.with_name(f".{file.name}.tmp")).mkdir()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot write this file")
    obstacle.rmdir()
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.context.set_offline(False)

    other = visit(client, "#token=a%23b")
    at(other, 4)
    other.get_by_role("button", name="All photos").click()
    other.get_by_role("button", name="0.png").click()
    at(other, 0).fill("Eine Katze.")
    press(other, "Enter", then=1)

    page.reload()
    expect(at(page, 0)).to_have_value("Ein Hund.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Eine Katze.")
    page.get_by_role("button", name="Keep both").click()
    at(page, 1)
    assert peoples(file) == [("0.png", "Ein Hund."), ("0.png", "Eine Katze.")]


def test_the_speaker_chooses_which_model_suggests(reviewing, visit):
    review = reviewing()
    review.models.offer(STORED / "onnx", STORED / "bundle", "new")
    with running(review) as client:
        page = visit(client)
        expect(at(page, 0)).not_to_be_empty()
        page.get_by_role("button", name="All photos").click()
        expect(page.locator("#tiles .tag").first).to_have_text("To check")
        page.get_by_role("button", name="Model").click()
        expect(page.get_by_label("the new model")).to_be_checked()
        with page.expect_response("**/api/model?age=old"):
            page.get_by_label("the old model").check()
        assert review.model == STORED / "bundle"
        page.close()


def test_the_grid_finds_photos_and_text_stays_text_and_training_is_shown(serving, visit, file, photos, monkeypatch):
    write_photo(photos / f"{MARKUP}.png", 1)
    rows = [f"{n}.png,Ein Hund.,accepted," for n in range(6)]
    machine = ["7.png,Ein Tier.,machine,0.9", "8.png,Ein Tier.,machine,0.2"]
    lines = [*rows, f"{MARKUP}.png,{MARKUP},,", "6.png,Die STRASSE.,,", *machine]
    write_lines(file, "image,caption,written_by,confidence", *lines)
    (photos / "9.png").write_text("no picture")
    page = visit(serving())
    expect(page.get_by_text("This photo cannot be shown")).to_be_visible()
    page.get_by_role("button", name="All photos").click()
    names = page.locator("#tiles bdi")
    expect(names).to_have_count(11)
    page.get_by_role("button", name="To do 3").click()
    page.get_by_label("Order").select_option("confidence")
    expect(names).to_have_text(["8.png", "7.png", "9.png"])
    page.get_by_role("button", name="Written 2").click()
    page.get_by_role("searchbox").fill("straße die")
    expect(names).to_have_text(["6.png"])
    page.get_by_role("searchbox").fill("onerror")
    page.get_by_role("button", name=MARKUP).click()
    expect(at(page, MARKUP)).to_have_value(MARKUP)

    done = Status("done", result=BeforeAndAfter("The difference may be chance.", 30.0, 41.26, ["0.png", "6.png"]))
    monkeypatch.setattr(Retraining, "start", lambda self, _: setattr(self, "status", Status("running", share=0.4)))
    monkeypatch.setattr(Retraining, "stop", lambda self: setattr(self, "status", done))
    page.get_by_role("button", name="Model").click()
    page.get_by_role("button", name="Train a first model").click()
    expect(page.get_by_role("button", name="Training 40%")).to_be_visible()
    page.get_by_role("button", name="Stop training").click()
    expect(page.get_by_role("definition")).to_have_text(["30.0", "41.3"])
    expect(page.locator("#basis")).to_contain_text("same 2 photos that neither model trained on. Suggestions shaped")
