import numpy as np
import pytest
from PIL import Image

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.encoders import load_encoder
from fairseq_captrans.vision.similarity import fitting_sentences, whole_photos
from fairseq_captrans.vision.text_tower import TextTower


def test_a_sentence_is_read_once_in_lower_case_even_after_a_stop(monkeypatch):
    asked = []

    def embed(self, sentences):
        if "stop" in sentences:
            raise KeyboardInterrupt
        asked.extend(sentences)
        return np.array([[len(sentence), 1] for sentence in sentences], np.float16)

    monkeypatch.setattr(TextTower, "_embed", embed)
    monkeypatch.setattr("fairseq_captrans.vision.text_tower.BATCH_SIZE", 1)
    with pytest.raises(KeyboardInterrupt):
        TextTower("siglip").embed(["A Dog", "stop"])
    assert TextTower("siglip").embed(["no", "a dog", "No"]).tolist() == [[2, 1], [5, 1], [2, 1]]
    assert asked == ["a dog", "no"]


@pytest.mark.slow
def test_a_tokenizer_that_was_never_downloaded_is_named_offline(monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    tower = TextTower("siglip")
    snapshot = tmp_path / f"models--{tower.source.repository.replace('/', '--')}" / "snapshots" / tower.source.revision
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text('{"model_type": "siglip"}')
    (snapshot / "model.safetensors").touch()  # all that encoding photos has fetched
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="cannot load google/siglip"):
        tower._ids(["a dog"])


@pytest.mark.slow
def test_siglip_finds_the_sentence_that_fits_a_picture():
    colours = ["red", "green", "blue"]
    try:
        encoder = load_encoder("siglip")
        sentences = TextTower("siglip").embed([f"A plain {colour.upper()} background." for colour in colours[::-1]])
    except UserError as error:
        pytest.skip(error.problem)
    regions = encoder.encode([encoder.resize(Image.new("RGB", (64, 64), colour)) for colour in colours])
    photos = whole_photos([own.features for own in regions], "siglip")
    assert fitting_sentences(photos, sentences, 1) == [[2], [1], [0]]
