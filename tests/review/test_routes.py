import io
import subprocess
import sys

import httpx
import pytest
from PIL import ExifTags, Image

from tests.review.speaker import peoples


def decision(client, text="Ein Hund."):
    [card, *_] = client.post("/api/next", params={"page": "a"}).json()
    return {"name": card["name"], "version": card["version"], "action": "caption", "text": text}


def test_other_sites_and_other_files_are_out_of_reach(serving, file, photos):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Somebody"
    Image.new("RGB", (2000, 1000)).save(photos / "big.jpg", exif=exif)
    client = serving()
    wanted = decision(client)
    for headers in ({"Origin": "http://other.test"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.test"}):
        assert client.post("/api/decide", json=wanted, headers=headers).status_code == 403
        assert client.get("/api/cards", headers=headers).status_code == 403
    for name in ("photos/../mine.csv", str(file), str(photos / "0.png")):
        assert client.get("/api/picture", params={"name": name}).status_code == 404
        assert client.post("/api/decide", json=wanted | {"name": name}).status_code == 404
    assert client.post("/api/decide", json=wanted, headers={"X-Work": "another"}).status_code == 410
    assert client.post("/api/decide", json=wanted | {"text": "a" * 2001}).status_code == 422
    assert client.post("/api/decide", json=wanted | {"text": " \n"}).status_code == 422
    assert peoples(file) == []
    picture = client.get("/api/picture", params={"name": "photos/big.jpg"}).content
    assert (Image.open(io.BytesIO(picture)).size, b"Somebody" in picture) == ((1600, 800), False)


def test_with_a_token_only_the_bare_page_is_public(serving):
    client = serving(token="secret")
    assert [client.get(path).status_code for path in ("/", "/assets/main.js")] == [200, 200]
    for path in ("setting", "status", "cards", "card?name=photos/0.png", "picture?name=photos/0.png"):
        assert client.get(f"/api/{path}").status_code == 401
        assert client.get(f"/api/{path}", headers={"Authorization": "Bearer secret"}).status_code == 200
    assert {client.post(f"/api/{path}").status_code for path in ("next", "decide", "train", "train/stop")} == {401}


@pytest.mark.slow
def test_a_confirmed_caption_survives_a_kill(photos, file, reviewing):
    command = [sys.executable, "-m", "fairseq_captrans", "review", photos, "-o", file, "--lang", "de", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            with httpx.Client(base_url=server.stderr.readline().split()[1], trust_env=False, timeout=60) as client:
                client.post("/api/decide", json=decision(client)).raise_for_status()
        finally:
            server.kill()
    assert reviewing().counts() == {"open": 9, "written": 1}


def test_options_for_learn_are_checked_at_the_start(captrans, photos, file):
    with pytest.raises(SystemExit):
        captrans("review", photos, "-o", file, "--lang", "de", "--", "--preset", "none")
    assert "--dry-run" in captrans("review", photos, "-o", file, "--lang", "de", "--", "--dry-run", status=2).stderr
