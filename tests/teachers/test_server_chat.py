import json
import os
import socket
import threading
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from fairseq_captrans.formats.authorship import is_by_machine
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.teachers.chat_describer import Examples
from fairseq_captrans.teachers.describers import load_describer
from fairseq_captrans.teachers.protocols import Credit, Draft
from fairseq_captrans.vision.photos import Photo
from tests.teachers.mock_server import DROP, HANG, completion, failure, server, start_server, waits  # noqa: F401

# ruff: noqa: F811
KEY = "sk-not-a-real-key"


@pytest.fixture
def photos(tmp_path):
    """Told apart by their width, from 10 to 14."""
    (tmp_path / "photos").mkdir()
    for width in range(10, 15):
        Image.new("RGB", (width, 8), "red").save(tmp_path / "photos" / f"{width}.png")
    return sorted((tmp_path / "photos").iterdir())


@pytest.fixture
def describe(captrans, server, photos, tmp_path):
    def call(status=0, url=server.url, name="small", more=()):
        output = tmp_path / "out.jsonl"
        options = ["--teacher", f"openai:{name}", "--lang", "en", "-o", output, *(["--url", url] if url else [])]
        result = captrans("describe", photos[0].parent, *options, *more, status=status)
        result.lines = list(map(json.loads, output.read_text().splitlines())) if output.exists() else None
        return result

    return call


def one_draft(server, photos, language="en", **options):
    return load_describer("openai:small", language, url=server.url, **options).describe([Photo(photos[0])])[0]


def test_each_photo_gets_its_own_caption_marked_as_a_machines_and_is_asked_for_once(describe, server, photos):
    server.answer = lambda request: f"a wall {request.picture.width} bricks wide"
    lines = describe().lines
    assert [(line["image"], line["caption"]) for line in lines] == [
        (str(photo), f"A wall {photo.stem} bricks wide.") for photo in photos
    ]
    assert all(is_by_machine(line["caption"], line["written_by"]) for line in lines)
    assert all(line["teacher"] == {"role": "describer", "name": "small", "licence": None} for line in lines)
    assert describe().lines == lines
    assert [(request.path, request.body["model"]) for request in server.requests] == [
        ("/v1/chat/completions", "small")
    ] * 5


def test_several_requests_are_under_way_at_once(server, photos):
    together = threading.Barrier(4)
    server.answer = lambda _: f"{together.wait(timeout=30)} dogs run."
    drafts = load_describer("openai:small", "en", url=server.url).describe(list(map(Photo, photos[:4])))
    assert sorted(draft.text for draft in drafts) == [f"{count} dogs run." for count in range(4)]


def test_a_bad_photo_fails_alone(describe, photos, tmp_path):
    photos[2].write_text("junk")
    result = describe(status=1)
    assert len(result.lines) == 4
    assert f"{photos[2]}: cannot read this photo" in result.stderr
    assert (tmp_path / "out.jsonl.failures.txt").read_text().startswith(f"{photos[2]}\tcannot read")
    photos[2].unlink()
    describe()
    assert not (tmp_path / "out.jsonl.failures.txt").exists()


def test_someones_own_file_is_spared_before_any_photo_is_sent(describe, server, tmp_path):
    (tmp_path / "out.jsonl").write_text('"mine"\n')
    assert describe(status=2).lines == ["mine"]
    assert not server.requests
    assert len(describe(more=["--overwrite"]).lines) == 5


FAULTS = [
    (failure(429), "the server answered 429"),
    (failure(503), "the server answered 503"),
    (DROP, "the server cannot be reached"),
    (completion(""), "the reply was empty"),
    (completion(None, reasoning_content="Let me look."), "the reply was empty"),
    (completion("A dog runs over the", "length"), "the reply was cut off"),
    (completion("A dog runs over the", "abort"), "the reply was cut off"),
    (completion(None, "content_filter"), "the model declined to answer"),
    (completion(None, refusal="No."), "the model declined to answer"),
    ("1. A dog runs.\n2. A dog plays.", "the reply held more than the answer"),
    ("一只狗在草地上奔跑。", "the reply was in another language"),
    ("a dog and " * 30, "the reply was too long"),
]
NOT_RETRIED = [
    (failure(400), "the server answered 400"),
    ((200, {"choices": []}, {}), "the server's answer is no chat completion"),
    ((200, "{", {"Content-Type": "application/json"}), "the server's answer is no chat completion"),
]


@pytest.mark.parametrize("bad", [bad for bad, _ in FAULTS])
@pytest.mark.slow
def test_a_fault_is_retried(server, photos, bad):
    server.script = [bad, bad]
    assert one_draft(server, photos) == Draft("A dog runs.")
    assert len(server.requests) == 3


@pytest.mark.parametrize(("bad", "fault"), FAULTS + NOT_RETRIED)
@pytest.mark.parametrize("width", [10, 13], ids=["alone in its batch", "among others"])
@pytest.mark.slow
def test_a_lasting_fault_is_counted_and_only_that_photo_is_asked_for_again(describe, server, bad, fault, width):
    server.answer = lambda request: bad if request.picture.width == width else "A dog runs."
    result = describe(status=1)
    assert len(result.lines) == 4
    assert f"1 failed: {fault}" in result.stderr
    server.requests, server.answer = [], lambda _: "A cat sits."
    assert len(describe().lines) == 5
    assert [request.picture.width for request in server.requests] == [width]


@pytest.mark.slow
def test_a_time_out_is_retried(server, photos, monkeypatch):
    monkeypatch.setenv("CAPTRANS_SERVER_TIMEOUT", "1")
    server.script = [HANG]
    assert one_draft(server, photos) == Draft("A dog runs.")


def test_retry_after_is_heeded(server, photos, waits):
    server.script = [failure(429, headers={"Retry-After": "37"})]
    assert one_draft(server, photos).text
    assert waits == [37]


def test_a_second_attempt_is_sampled_and_has_room_for_reasoning(server, photos):
    server.script = [completion("<think>Hm", "length")]
    one_draft(server, photos)
    assert [(sent.body["temperature"], sent.body["max_tokens"]) for sent in server.requests] == [(0, 512), (0.7, 2048)]


def test_options_that_a_reasoning_model_refuses_are_left_out(server, photos):
    def answer(request):
        refused = [name for name in ("max_tokens", "temperature") if name in request.body]
        return failure(400, param=refused[0]) if refused else "A dog runs."

    server.answer = answer
    assert one_draft(server, photos).text == "A dog runs."
    assert server.requests[-1].body["max_completion_tokens"] == 512


def test_content_may_come_in_parts(server, photos):
    server.script = [completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "A cat sits."}])]
    assert one_draft(server, photos).text == "A cat sits."


@pytest.mark.parametrize(
    ("bad", "name", "remedy", "most_requests"),
    [
        (failure(401, f"Incorrect key: {KEY}"), "small", "Check the key in the environment variable OPENAI_API_KEY", 1),
        (failure(404), "smal", "The server offers 'small', 'large'", 1),
        (failure(400), "smal", "The server offers 'small', 'large'", 2),
        ((404, "page not found", {}), "small", "ends in /v1", 1),
        ((200, "<html>", {}), "small", "ends in /v1", 2),
        (failure(500, "image input is not supported"), "small", "that the model reads photos", 5),
        (failure(429, headers={"Retry-After": "86400"}), "small", "raise your account's limit", 5),
    ],
)
@pytest.mark.slow
def test_a_server_that_answers_nothing_stops_the_job(describe, server, monkeypatch, bad, name, remedy, most_requests):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.answer = lambda _: bad
    result = describe(status=2, name=name)
    assert remedy in result.stderr
    assert KEY not in result.stderr
    assert result.lines is None
    assert len(server.requests) <= most_requests


def test_a_server_that_is_down_stops_the_job(describe):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        result = describe(status=2, url=f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1")
    assert "Start the server" in result.stderr


def test_answers_are_kept_when_the_server_dies_during_their_batch(describe, server):
    server.script, server.answer = ["A dog runs.", "A dog runs.", "A dog runs.", "", ""], lambda _: DROP
    assert len(describe(status=1).lines) == 3
    server.requests, server.answer = [], lambda _: "A cat sits."
    assert len(describe().lines) == 5
    assert len(server.requests) == 2


def test_the_key_is_sent_and_not_stored(describe, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    describe()
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    files = [file for top in (tmp_path, Path(os.environ["CAPTRANS_CACHE"])) for file in top.rglob("*.*")]
    assert not any(KEY.encode() in file.read_bytes() for file in files)


def test_a_damaged_key_is_not_shown(describe, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    assert KEY not in describe(status=2).stderr


@pytest.mark.parametrize("form", ["http://me:{key}@{rest}", "http://{rest}?key={key}", "me:{key}@{rest}", "{rest}"])
def test_a_url_with_a_secret_or_without_a_scheme_is_refused_and_not_shown(describe, server, form):
    result = describe(status=2, url=form.format(key=KEY, rest=server.url.removeprefix("http://")))
    assert "the server's URL" in result.stderr
    assert KEY not in result.stderr
    assert not server.requests


def test_photos_go_only_where_the_user_said(describe, server, start_server, monkeypatch):
    other = start_server()
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
    assert "needs its server's URL" in describe(status=2, url=None).stderr
    server.script = [failure(307, headers={"Location": f"{other.url}/chat/completions"})]
    assert "Redirects are not followed" in describe(status=2).stderr
    describe()
    assert not other.requests


def test_a_photo_is_sent_small_upright_and_without_its_metadata(server, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "private"
    Image.new("RGB", (1600, 800)).save(tmp_path / "a.jpg", exif=exif, comment="private", xmp=b"private")
    one_draft(server, [tmp_path / "a.jpg"])
    [request] = server.requests
    assert request.picture.size == (384, 768)
    assert b"private" not in request.file
    assert not request.picture.getexif()


def test_examples_are_shown_and_tell_the_language(server, photos):
    captions = {photos[0]: ["Tsiku mepa 'ikuxa.", "Tuixu mepa\nkiekari."]}
    server.script = ["The dog is running with a ball.", "tsiku mepa kiekari"]
    examples = Examples(lambda photo: captions[photo.path], "digest")
    assert one_draft(server, photos, "qaa", examples=examples).text == "Tsiku mepa kiekari."
    assert "Tsiku mepa 'ikuxa.\nTuixu mepa kiekari.\n" in server.requests[0].text


def test_the_identity_holds_all_that_decides_the_answers(server, start_server, monkeypatch):
    def identity(name="openai:small", language="de", url=server.url, digest=None):
        return load_describer(name, language, url=url, examples=digest and Examples(list, digest)).identity

    changes = [{}, {"name": "openai:large"}, {"language": "de-CH"}, {"url": start_server().url}]
    identities = [identity(**change) for change in (*changes, {"digest": "a"}, {"digest": "b"})]
    assert len(set(identities)) == 6
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert identity(url=f"{server.url}/") == identities[0]
    assert not server.requests


def test_the_credit_holds_no_path(server):
    assert load_describer("openai:/home/me/tiny.gguf", "en", url=server.url).credit == Credit("tiny.gguf")


@pytest.mark.parametrize("variable", ["CAPTRANS_SERVER_TIMEOUT", "CAPTRANS_SERVER_REQUESTS"])
def test_a_bad_setting_is_named(server, monkeypatch, variable):
    monkeypatch.setenv(variable, "0")
    with pytest.raises(UserError, match=variable):
        load_describer("openai:small", "en", url=server.url)
