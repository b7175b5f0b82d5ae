import numpy as np
import pytest

from benchmarks.odd_pictures import odd_pictures
from fairseq_captrans import Caption, Captioner, UserError
from fairseq_captrans.inference.confidence import COSINES, NOT_PHOTOS, Confidence, not_photos
from fairseq_captrans.vision.encoder_names import ENCODERS, has_text_tower
from fairseq_captrans.vision.encoders import load_encoder
from fairseq_captrans.vision.text_tower import TextTower
from tests.helpers import STORED

PROMPTS = not_photos("siglip")
DOG, CAT, ANY = np.linalg.svd(PROMPTS)[2][-3:]  # at right angles to every prompt, and to each other
DOG_PHOTO, CAT_PHOTO, PAGE = ((ANY + 0.1 * vector)[None] for vector in (DOG, CAT, PROMPTS[6]))


def said(text, pivot=None, nats=9.0):
    return Caption(text, pivot, -1.0, log_probability=-nats)


def judged(captions, photos, language="de", pivot_language="en", encoder="siglip", text_tower=True):
    judge = Confidence(encoder, language, pivot_language, text_tower=text_tower)
    return [caption.confidence for caption in judge.added_to(captions, photos)]


@pytest.fixture
def read(monkeypatch):
    """The sentences that the tower is given. It knows a dog when it reads of one."""
    sentences = []

    def fake(self, batch):
        sentences.extend(batch)
        return np.array([DOG if sentence in ("dog", "Hund") else CAT for sentence in batch])

    monkeypatch.setattr(TextTower, "read", fake)
    return sentences


def test_confidence_rises_with_the_search_and_the_fit_and_ignores_the_batch(read):
    captions = [said("Hund", nats=4), said("Hund"), said("Hund"), said("Katze")]
    photos = [DOG_PHOTO, DOG_PHOTO, CAT_PHOTO, CAT_PHOTO]
    likely, fitting, unfitting, also_fitting = together = judged(captions, photos)
    assert 1 > likely > fitting == also_fitting > 0.5 > unfitting > 0
    assert read == ["Hund", "Katze"]
    assert together == [judged([caption], [photo])[0] for caption, photo in zip(captions, photos, strict=True)]


@pytest.mark.parametrize(
    ("pivot", "options", "expected"),
    [
        ("dog", {"language": "brx"}, ["dog"]),
        ("dog", {"language": "de"}, ["dog"]),
        ("狗", {"language": "de-CH", "pivot_language": "zh"}, ["Hund"]),
        (None, {"language": "brx"}, []),
        (None, {"encoder": "dinov2"}, []),
        (None, {"text_tower": False}, []),
    ],
)
def test_the_tower_reads_only_what_it_can(read, pivot, options, expected):
    [confidence] = judged([said("Hund", pivot)], [DOG_PHOTO], **options)
    assert read == expected
    assert confidence == pytest.approx(0.775 if expected else 0.5, abs=1e-3)


def test_a_page_of_text_is_doubted_without_the_tower(read):
    photo, page = judged([said("Hund", nats=30), said("Hund", nats=0)], [DOG_PHOTO, PAGE], text_tower=False)
    assert page < 0.01 < photo


@pytest.mark.parametrize("encoder", ["siglip", "dinov2"])
def test_a_caption_without_a_word_has_no_confidence(read, encoder):
    captions = [said(text, "dog", nats=1) for text in ("", ".", "狗。")]
    empty, stop, word = judged(captions, [DOG_PHOTO] * 3, encoder=encoder)
    assert empty == stop == 0 < word


@pytest.mark.parametrize("error", [UserError("cannot load it", "Go online."), PermissionError(13, "cannot load it")])
def test_a_tower_that_cannot_be_loaded_is_named_once_and_done_without(monkeypatch, capsys, error):
    def offline(self, sentences):
        raise error

    monkeypatch.setattr(TextTower, "read", offline)
    judge = Confidence("siglip", "de", "en", text_tower=True)
    for _ in range(2):
        assert judge.added_to([said("Hund")], [DOG_PHOTO])[0].confidence == pytest.approx(0.5, abs=1e-3)
    assert capsys.readouterr().err.count("cannot load it") == 1


def test_only_the_latest_sentences_are_kept(read, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.inference.confidence.SENTENCES_KEPT", 2)
    judge = Confidence("siglip", "de", "en", text_tower=True)
    for batch in ("abc", "cab"):
        judge.added_to(list(map(said, batch)), [DOG_PHOTO] * 3)
    assert read == list("abca")


def test_every_text_tower_has_its_own_scale_and_prompts():
    assert set(COSINES) == set(filter(has_text_tower, ENCODERS))
    assert len({not_photos(encoder).tobytes() for encoder in COSINES}) == len(COSINES)
    assert all(len(not_photos(encoder)) == len(NOT_PHOTOS) for encoder in COSINES)


def test_a_released_run_and_its_bundle_are_equally_sure():
    run, bundle = (Captioner.load(STORED / name).caption([STORED / "test-0000.png"])[0] for name in ("run", "bundle"))
    assert run.log_probability < run.score < 0
    assert run.confidence == bundle.confidence == pytest.approx(10 / (11 - run.log_probability), abs=1e-4)


@pytest.mark.slow
def test_the_stored_prompts_are_siglips_and_find_what_is_no_photo():
    try:
        encoder, vectors = load_encoder("siglip", "fp32"), TextTower("siglip", "fp32").read(NOT_PHOTOS)
    except UserError as error:
        pytest.skip(error.problem)
    assert (vectors * PROMPTS).sum(axis=1).min() > 0.99
    regions = encoder.encode([encoder.resize(picture) for [picture] in odd_pictures(1, seed=0).values()])
    assert max(judged([said("Hund", nats=0)] * 3, [own.features for own in regions], text_tower=False)) < 0.05
