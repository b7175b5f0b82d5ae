"""Real clients against a real server, which each test starts on a free loopback port."""

import base64
import http.client
import io
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import httpx
import ollama
import openai
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from pydantic import BaseModel

from fairseq_captrans import Captioner
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.web.batching import Batcher
from fairseq_captrans.web.listening import bound_socket, server_of, token_for
from fairseq_captrans.web.service import application, loaded
from tests.helpers import QUIET_BROWSER, ROOT, STORED, write_photo

BUNDLE, PHOTO_FILE = STORED / "bundle", STORED / "test-0000.png"
PHOTO = PHOTO_FILE.read_bytes()
BASE64 = base64.b64encode(PHOTO).decode()
DATA_URL = f"data:image/png;base64,{BASE64}"
PATIENCE = 60


class Described(BaseModel):
    description: str


@pytest.fixture(scope="module")
def served():
    with loaded(BUNDLE, Search()) as served:
        yield served


@pytest.fixture(scope="module")
def captioner():
    return Captioner.load(BUNDLE)


@pytest.fixture(scope="module")
def expected(captioner):
    return captioner.caption([PHOTO_FILE])[0].caption


@contextmanager
def running(served, token=None, max_queue=32):
    server = server_of(application(served, token=token, max_megabytes=1, max_queue=max_queue))
    with bound_socket("127.0.0.1", 0) as bound:
        bound.listen()
        url = f"http://127.0.0.1:{bound.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([bound],))
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client(served):
    with running(served) as client:
        yield client


def openai_for(client, key="none"):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = str(client.base_url.join("/v1"))
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=direct, _strict_response_validation=True)


def ollama_for(client, **options):
    return ollama.Client(str(client.base_url), trust_env=False, **options)


def showing(*urls):
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"role": "user", "content": [{"type": "text", "text": "Describe it."}, *parts]}]


def upload(client, content=PHOTO, name="dog.png", **options):
    return client.post("/caption", files={"photo": (name, content)}, **options)


def begun(port, length, **headers):
    """A request whose body is still to come."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST", "/api/generate", headers={"Content-Length": str(length)} | headers)
    return closing(connection)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Held:
    """The real model, which notes the size of each batch and waits to be let go."""

    def __init__(self, captioner):
        self.captioner, self.sizes, self.go = captioner, [], threading.Event()

    def __call__(self, photos):
        self.sizes.append(len(photos))
        self.go.wait(PATIENCE)
        if any(photo.content == b"crash" for photo in photos):
            raise RuntimeError("a fault of the encoder")
        return self.captioner.stream(photos)


def test_caption_answers_with_the_line_that_the_command_writes(client, captrans, tmp_path):
    turned, exif = tmp_path / "turned.jpg", Image.Exif()
    exif[0x0112] = 6
    Image.open(PHOTO_FILE).convert("RGB").resize((2000, 1900)).save(turned, exif=exif)
    line = json.loads(captrans("caption", BUNDLE, turned, "--format", "jsonl").stdout)
    name = "<b>大きい.jpg"
    answer = upload(client, turned.read_bytes(), name)
    assert answer.json() == line | {"image": name} | {
        key: pytest.approx(line[key], abs=2e-4) for key in ("score", "confidence")
    }
    assert (answer.headers["content-type"], answer.headers["x-content-type-options"]) == ("application/json", "nosniff")


def test_openai_chat(client, expected):
    api = openai_for(client)
    [model] = api.models.list().data
    assert model.id == api.models.retrieve("any/name").id == "bundle"
    earlier = [*showing("data:image/png;base64,AAAA"), {"role": "assistant", "content": "Nichts."}]
    request = {"model": "any", "messages": earlier + showing(DATA_URL), "temperature": 0.2}
    assert api.chat.completions.create(**request).choices[0].message.content == expected
    *chunks, last = api.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
    assert chunks[-1].choices[0].finish_reason == "stop" and last.usage and not last.choices
    parsed = api.chat.completions.parse(**request, response_format=Described).choices[0].message.parsed
    assert parsed.description == expected
    with pytest.raises(openai.UnprocessableEntityError) as refused:
        api.chat.completions.create(model="any", messages=earlier, stream=True)
    assert "not a picture" in refused.value.body["message"]


def test_openai_responses(client, expected):
    api = openai_for(client)
    request = {"model": "any", "input": [{"role": "user", "content": [{"type": "input_image", "image_url": DATA_URL}]}]}
    assert api.responses.create(**request).output_text == expected
    with api.responses.stream(**request) as stream:
        assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == expected
        assert stream.get_final_response().output_text == expected
    assert api.responses.parse(**request, text_format=Described).output_parsed.description == expected


def test_ollama(client, expected):
    api = ollama_for(client)
    assert [model.model for model in api.list().models + api.ps().models] == ["bundle:latest"] * 2
    assert "vision" in api.show("bundle").capabilities
    assert api.generate("any").done_reason == api.chat("any").done_reason == "load"
    assert api.generate("any", "Describe it.", images=[PHOTO]).response == expected
    parts = list(api.generate("any", images=[PHOTO], stream=True))
    assert [(part.response, part.done) for part in parts] == [(expected, False), ("", True)]
    messages = [{"role": "user", "content": "Describe it.", "images": [PHOTO]}]
    assert api.chat("any", messages).message.content == expected
    assert "".join(part.message.content for part in api.chat("any", messages, stream=True)) == expected
    assert json.loads(api.chat("any", messages, format="json").message.content) == {"caption": expected}
    with pytest.raises(ollama.ResponseError, match="not a picture") as refused:
        list(api.generate("any", images=[b"words"], stream=True))
    assert refused.value.status_code == 422


def test_ollama_streams_by_default_and_takes_what_curl_and_base64_send(client, expected):
    body = json.dumps({"images": [base64.encodebytes(PHOTO).decode()]})
    answer = client.post("/api/generate", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert [json.loads(line)["response"] for line in answer.text.splitlines()] == [expected, ""]


@pytest.mark.parametrize(
    ("path", "request_", "status", "cause"),
    [
        ("/caption", {"files": {"photo": ("a.png", PHOTO[:200])}}, 422, "cannot read this photo"),
        ("/caption", {"files": {"photo": (str(PHOTO_FILE), b"")}}, 422, "not a picture"),
        ("/caption", {"files": [("photo", PHOTO), ("photo", PHOTO)]}, 400, "has 2"),
        ("/caption", {"files": {"image": PHOTO}}, 400, "photo: Field required"),
        ("/caption", {"data": {"photo": str(PHOTO_FILE)}}, 400, "body.photo"),
        ("/api/generate", {"content": b"{"}, 400, "JSON"),
        ("/api/generate", {"json": {"prompt": "Hello"}}, 400, "has none"),
        ("/api/generate", {"json": {"images": BASE64}}, 400, "body.images"),
        ("/api/generate", {"json": {"images": [str(PHOTO_FILE)]}}, 400, "reads no path"),
        ("/api/generate", {"json": {"images": [BASE64], "format": {"type": "array"}}}, 400, "only a caption"),
        ("/v1/chat/completions", {"json": {"messages": showing(PHOTO_FILE.as_uri())}}, 400, "reads no path"),
        ("/v1/chat/completions", {"json": {"messages": showing(DATA_URL, DATA_URL)}}, 400, "has 2"),
        ("/v1/responses", {"json": {"input": "Hello"}}, 400, "has none"),
    ],
)
def test_a_bad_request_is_told_its_cause(client, path, request_, status, cause):
    answer = client.post(path, **request_)
    assert answer.status_code == status and cause in str(answer.json()["error"]) and len(answer.text) < 400


def test_a_small_file_of_too_many_pixels_is_refused(client, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.vision.images.MOST_PIXELS", 9_999)
    Image.new("1", (100, 100)).save(file := io.BytesIO(), "PNG")
    answer = upload(client, file.getvalue())
    assert answer.status_code == 422 and "100 x 100" in answer.json()["error"]


def test_no_url_is_fetched(client):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/dog.png"
        assert "fetches no URL" in client.post("/v1/chat/completions", json={"messages": showing(url)}).text
        assert "fetches no URL" in client.post("/api/generate", json={"images": [url]}).text
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


def test_waiting_photos_share_a_batch_and_each_client_gets_its_own_answer(served, captioner, tmp_path, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.support.hardware.has_fast_bf16", lambda device: False)
    files = [write_photo(tmp_path / f"{number}.png", number * 50) for number in range(6)]
    alone = [captioner.caption([file])[0].score for file in files]
    assert len({round(score, 4) for score in alone}) == len(files)
    model = Held(captioner)
    with Batcher(model, 64) as batcher, running(replace(served, batcher=batcher), max_queue=8) as client:
        with ThreadPoolExecutor(8) as pool:
            first = pool.submit(upload, client)
            wait_until(lambda: model.sizes)
            later = [pool.submit(upload, client, content) for content in [b"words", *(f.read_bytes() for f in files)]]
            wait_until(lambda: batcher.waiting == 7)
            with begun(client.base_url.port, 1000) as one_too_many:
                refused = one_too_many.getresponse()
            healthy = client.get("/health")
            model.go.set()
        assert (refused.status, refused.headers["Retry-After"], healthy.status_code) == (503, "1", 200)
        assert [answer.result().status_code for answer in [first, *later]] == [200, 422] + [200] * 6
        scores = [answer.result().json()["score"] for answer in later[1:]]
        assert scores == pytest.approx(alone, abs=1e-5)
        assert upload(client).status_code == 200
    assert model.sizes == [1, 7, 1]


def test_a_photo_that_breaks_the_model_fails_alone(served, captioner):
    model = Held(captioner)
    with Batcher(model, 64) as batcher, running(replace(served, batcher=batcher)) as client:
        with ThreadPoolExecutor(3) as pool:
            answers = [pool.submit(upload, client)]
            wait_until(lambda: model.sizes)
            answers += [pool.submit(upload, client, content) for content in (b"crash", PHOTO)]
            wait_until(lambda: batcher.waiting == 2)
            model.go.set()
        assert [answer.result().status_code for answer in answers] == [200, 500, 200]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_passes_the_limit(client):
    with begun(client.base_url.port, 1_000_001) as unsent:
        answer = unsent.getresponse()
        assert answer.status == 413 and b"1 MB" in answer.read()
    assert client.post("/api/generate", content=iter([b" " * 600_000] * 2)).status_code == 413
    assert upload(client, bytes(5_000_000)).status_code == 413
    assert client.post("/api/generate", content=b"{}".ljust(1_000_000)).status_code == 200


def test_a_stalled_upload_gives_up_its_place(served, monkeypatch):
    with running(served, max_queue=1) as client:
        with monkeypatch.context() as patch:
            patch.setattr("fairseq_captrans.web.guards.SECONDS_OF_SILENCE", 0.01)
            with begun(client.base_url.port, 10) as stalled:
                assert stalled.getresponse().status == 408
        assert upload(client).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000", "Host": "localhost:8000"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Origin": "http://other.example", "Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:8000"}, 403),
        ({"Origin": "http://localhost:8000", "Host": "localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_other_sites_pages_are_refused(client, headers, status):
    for answer in (upload(client, headers=headers), client.get("/api/tags", headers=headers)):
        assert answer.status_code == status and "access-control-allow-origin" not in answer.headers


def test_a_token_guards_all_but_health_and_the_docs(served, expected):
    with running(served, token="s3cret") as client:
        for wrong in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": b"Bearer \xe9"}):
            assert upload(client, headers=wrong).status_code == 401
            assert client.get("/v1/models", headers=wrong).status_code == 401
        right = {"Authorization": "Bearer s3cret", "Host": "photos.example"}
        assert ollama_for(client, headers=right).generate("any", images=[PHOTO]).response == expected
        assert openai_for(client, "s3cret").models.list().data
        assert upload(client, headers=right | {"Origin": "https://other.example"}).status_code == 403

        assert client.get("/health").status_code == client.head("/health").status_code == 200
        assert {"/caption", "/v1/chat/completions", "/api/generate"} < set(client.get("/openapi.json").json()["paths"])
        page = client.get("/docs", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).text
        needed = re.findall(r'(?:src|href)="([^"]+)"', page)
        assert needed and all(re.match(r"/\w", path) for path in needed)
        assert all(client.head(path).status_code == 200 for path in needed)


@pytest.mark.slow
def test_in_a_browser_the_docs_work_and_another_origin_is_refused(served, client, expected):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    post = "([url, body, mode]) => fetch(url, {method: 'POST', body, mode}).then(reply => reply.text(), () => 'failed')"
    request = [str(client.base_url.join("/api/generate")), json.dumps({"images": [BASE64], "stream": False})]
    never_asked = Held(None)
    never_asked.go.set()
    with Batcher(never_asked, 1) as batcher, running(replace(served, batcher=batcher)) as other:
        with sync_playwright() as playwright:
            page, asked = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page(), []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(str(client.base_url.join("/docs")))
            page.wait_for_selector('[data-path="/caption"]')
            assert all(url.startswith((str(client.base_url), "data:")) for url in asked)
            assert json.loads(page.evaluate(post, [*request, "cors"]))["response"] == expected
            request[0] = str(other.base_url.join("/api/generate"))
            assert [page.evaluate(post, [*request, mode]) for mode in ("cors", "no-cors")] == ["failed"] * 2
        assert not never_asked.sizes


def test_beyond_loopback_there_is_always_a_token(monkeypatch, capsys):
    monkeypatch.setenv("CAPTRANS_TOKEN", "")
    assert token_for("127.0.0.1") is None and token_for("::1") is None
    tokens, said = {token_for(address) for address in ("0.0.0.0", "::", "192.0.2.1")}, capsys.readouterr().err
    assert len(tokens) == 3 and all(len(token) >= 32 and token in said for token in tokens)
    monkeypatch.setenv("CAPTRANS_TOKEN", "mine\n")
    assert token_for("127.0.0.1") == token_for("0.0.0.0") == "mine"
    monkeypatch.setenv("CAPTRANS_TOKEN", "geheimes Wört")
    with pytest.raises(UserError, match="ASCII"):
        token_for("127.0.0.1")


def test_the_command_names_what_keeps_it_from_starting(captrans, client, tmp_path, monkeypatch):
    assert "--port" in captrans("serve", BUNDLE, "--port", client.base_url.port, status=2).stderr
    assert "bundle.json" in captrans("serve", tmp_path, "--port", 0, status=2).stderr
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'fairseq-captrans[serve]'" in captrans("serve", BUNDLE, "--port", 0, status=2).stderr


@pytest.mark.slow
def test_sigterm_lets_a_begun_request_finish(expected, monkeypatch):
    monkeypatch.delenv("CAPTRANS_TOKEN", raising=False)
    command = [sys.executable, "-m", "fairseq_captrans", "serve", BUNDLE, "--port", "0"]
    body = json.dumps({"images": [BASE64], "stream": False}).encode()
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.fullmatch(r"Listening on http://127\.0\.0\.1:(\d+)\n", process.stderr.readline())[1])
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as idle:
                idle.request("GET", "/health")
                assert json.load(idle.getresponse()) == {"status": "ok"}
                with begun(port, len(body), Expect="100-continue") as request:
                    assert request.sock.recv(100, socket.MSG_PEEK).startswith(b"HTTP/1.1 100")
                    process.send_signal(signal.SIGTERM)
                    assert idle.sock.recv(1) == b""  # the server has begun to stop
                    request.send(body)
                    assert json.load(request.getresponse())["response"] == expected
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
        finally:
            process.kill()
