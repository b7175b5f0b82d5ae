import pickle

import h5py
import numpy as np
import pytest
from PIL import Image

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.vision import encoders, extract
from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.vision.photos import Photo
from fairseq_captrans.vision.pixels import PixelEncoder
from fairseq_captrans.vision.regions import Regions
from fairseq_captrans.vision.store import FeatureStore, StoredPhoto, write_store
from tests.helpers import write_photo


@pytest.fixture
def folder(tmp_path):
    for number in range(5):
        write_photo(tmp_path / "photos" / f"{number}.png", number)
    return tmp_path / "photos"


def features_by_name(path):
    store = FeatureStore(path)
    return {name: store[row].tolist() for row, name in enumerate(store.names)}


def test_a_store_keeps_photos_with_different_numbers_of_regions_in_half_precision(tmp_path):
    written = [np.random.default_rng(regions).random((regions, 4)) for regions in (3, 40, 1)]
    write_store(tmp_path / "f.h5", "x", [StoredPhoto(f"ä{len(f)}.jpg", "0" * 64, f) for f in written])
    opened = FeatureStore(tmp_path / "f.h5")
    opened[0]
    store = pickle.loads(pickle.dumps(opened))
    assert (store.names, store.encoder, store.width) == (["ä3.jpg", "ä40.jpg", "ä1.jpg"], "x", 4)
    for row, features in enumerate(written):
        np.testing.assert_array_equal(store[row], features.astype(np.float16), strict=True)


def test_other_files_and_newer_stores_are_refused(tmp_path, folder):
    with pytest.raises(UserError, match="cannot read this as a feature store"):
        FeatureStore(folder / "0.png")
    extract_features([folder], tmp_path / "f.h5", "pixels")
    with h5py.File(tmp_path / "f.h5", "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(UserError, match="newer release"):
        FeatureStore(tmp_path / "f.h5")


def test_only_new_and_changed_photos_are_encoded_again(tmp_path, folder):
    extract_features([folder], tmp_path / "f.h5", "pixels")
    write_photo(folder / "1.png", 100)
    write_photo(folder / "deeper" / "new.PNG", 101)
    (folder / "notes.txt").write_text("not a photo")
    result = extract_features([folder], tmp_path / "f.h5", "pixels")
    assert (result.encoded, result.reused) == (2, 4)
    extract_features([folder], tmp_path / "fresh.h5", "pixels")
    assert features_by_name(tmp_path / "f.h5") == features_by_name(tmp_path / "fresh.h5")


def test_a_detectors_boxes_stay_with_their_photos_when_more_are_added(tmp_path, folder, monkeypatch):
    class Finder:
        resize = staticmethod(np.asarray)

        def encode(self, pixels):
            return [Regions(np.ones((len(photo), 2)), np.full((len(photo), 4), len(photo) / 64)) for photo in pixels]

    monkeypatch.setattr(extract, "load_encoder", lambda *_: Finder())
    extract_features([folder], tmp_path / "f.h5", "detr")
    write_photo(folder / "2.png", 2, size=(8, 32))
    write_photo(folder / "new.png", 9, size=(8, 8))
    write_photo(folder / "z.png", 9, size=(9, 4))
    assert extract_features([folder], tmp_path / "f.h5", "detr").encoded == 3
    store = FeatureStore(tmp_path / "f.h5")
    for row, height in enumerate([16, 16, 32, 16, 16, 8, 4]):
        assert store.boxes(row).tolist() == [[height / 64] * 4] * height


def test_boxes_that_do_not_fit_or_lie_in_another_file_are_refused(tmp_path):
    for boxes in (np.zeros((3, 4)), h5py.ExternalLink("other.h5", "boxes")):
        write_store(tmp_path / "f.h5", "detr", [StoredPhoto("a.jpg", "0" * 64, np.ones((2, 4)))])
        with h5py.File(tmp_path / "f.h5", "r+") as file:
            file["boxes"] = boxes
        with pytest.raises(UserError, match=r"damaged .*boxes"):
            FeatureStore(tmp_path / "f.h5")


def test_a_stopped_extraction_leaves_no_store_and_goes_on(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(extract, "PHOTOS_PER_SHARD", 2)
    monkeypatch.setattr(encoders, "BATCH_SIZE", 1)
    calls, encode = [], PixelEncoder.encode

    def stop_at_the_fourth(self, pixels):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return encode(self, pixels)

    monkeypatch.setattr(PixelEncoder, "encode", stop_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        extract_features([folder], tmp_path / "f.h5", "pixels")
    assert not (tmp_path / "f.h5").exists()
    assert extract_features([folder], tmp_path / "f.h5", "pixels").encoded == 3
    assert len(FeatureStore(tmp_path / "f.h5")) == 5
    assert not (tmp_path / "f.h5.partial").exists()


def test_an_unreadable_photo_is_named_and_the_rest_are_done(tmp_path, folder, captrans):
    captrans("features", folder, "-o", tmp_path / "f.h5", "--encoder", "pixels")
    (folder / "2.png").write_bytes(b"broken")
    result = captrans("features", folder, "-o", tmp_path / "f.h5", "--encoder", "pixels", status=1)
    assert "2.png: cannot read this photo" in result.stderr
    assert FeatureStore(tmp_path / "f.h5").names == [f"photos/{number}.png" for number in (0, 1, 3, 4)]


def test_two_encoders_are_not_mixed_in_one_store(tmp_path, folder):
    extract_features([folder], tmp_path / "f.h5", "pixels")
    with pytest.raises(UserError, match="from the encoder 'pixels', not 'siglip'"):
        extract_features([folder], tmp_path / "f.h5", "siglip")


def test_a_second_writer_is_refused(tmp_path, folder):
    with only_writer(tmp_path / "f.h5"), pytest.raises(UserError, match="another command is writing"):
        extract_features([folder], tmp_path / "f.h5", "pixels")


def test_photos_are_decoded_only_a_bounded_way_ahead(folder):
    taken = []

    def endless():
        while True:
            taken.append(1)
            yield Photo(folder / "0.png")

    next(encoders.encode_photos(PixelEncoder(), endless()))
    assert encoders.BATCH_SIZE < len(taken) <= encoders.PHOTOS_AHEAD + encoders.BATCH_SIZE


@pytest.mark.slow
def test_siglip_gives_its_pooled_vector_and_a_grid_as_its_own_processor_would():
    transformers = pytest.importorskip("transformers")
    from huggingface_hub import try_to_load_from_cache

    from fairseq_captrans.vision.encoder_names import source_of

    if not isinstance(
        try_to_load_from_cache(
            source_of("siglip").repository, "model.safetensors", revision=source_of("siglip").revision
        ),
        str,
    ):
        pytest.skip("SigLIP has not been downloaded")
    image = Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50).convert("RGB")
    pixels = transformers.SiglipImageProcessor.from_pretrained(source_of("siglip").repository)(
        image, return_tensors="pt"
    )
    output = transformers.SiglipVisionModel.from_pretrained(source_of("siglip").repository)(**pixels)
    top_right = output.last_hidden_state[0].view(14, 14, -1)[:3, 11:].mean(dim=(0, 1))
    for precision, least in [("fp32", 0.99999), ("auto", 0.97)]:
        encoder = encoders.load_encoder("siglip", precision)
        features = encoder.encode([encoder.resize(image)])[0].features.astype(np.float32)
        assert features.shape == (37, 768)
        for ours, theirs in [(features[0], output.pooler_output[0]), (features[6], top_right)]:
            assert np.corrcoef(ours, theirs.detach().numpy())[0, 1] > least
