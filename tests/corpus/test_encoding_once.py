"""No command encodes a photo that it does not need, or that an earlier one has encoded."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from fairseq_captrans import Captioner, UserError
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support import memo
from fairseq_captrans.support.files import cache_folder, file_digest
from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.vision.feature_cache import FeatureCache
from fairseq_captrans.vision.photos import Photo, content_digest
from fairseq_captrans.vision.pixels import PixelEncoder
from fairseq_captrans.vision.store import FeatureStore
from tests.helpers import write_photo

BUNDLE = Path(__file__).parents[1] / "stored/v1/bundle"


@pytest.fixture
def encoded(monkeypatch):
    """Tells how many photos were encoded since it was last asked."""
    sizes, encode = [], PixelEncoder.encode
    monkeypatch.setattr(PixelEncoder, "encode", lambda self, pixels: sizes.append(len(pixels)) or encode(self, pixels))
    return lambda: sum(sizes.pop() for _ in range(len(sizes)))


def test_prepare_caption_and_features_encode_each_photo_once_between_them(project, captrans, encoded):
    photos = project.folder / "photos"
    project.prepare()
    assert encoded() == 7
    assert "photos/5.png" not in FeatureStore(project.data / "features0.h5").names

    said = captrans("caption", BUNDLE, photos).stdout
    assert encoded() == 1
    assert captrans("caption", BUNDLE, photos).stdout == said
    project.write_coco({"5.png": ["A bird."]})
    project.prepare()
    assert project.photo_names("pivot_captions") == ["5.png"]
    assert encoded() == 0

    plain = Captioner.load(BUNDLE).caption(sorted(photos.iterdir()))
    assert [line.split("\t")[1] for line in said.splitlines()] == [caption.caption for caption in plain]
    assert encoded() == 8
    moved = shutil.copytree(photos, project.folder / "moved")
    assert extract_features([moved / "0.png", moved / "5.png"], project.folder / "f.h5", "pixels").reused == 2


def test_data_does_not_depend_on_what_the_cache_held_and_equal_corpora_share_a_store(project):
    project.prepare()
    manifest, inode = (project.data / "manifest.json").read_text(), (project.data / "features0.h5").stat().st_ino
    other = type(project)(project.folder / "other")
    other.prepare()
    assert (other.data / "features0.h5").stat().st_ino == inode
    project.write_coco({"5.png": ["A bird."]})
    project.prepare()
    type(project)(project.folder).prepare()
    assert (project.data / "manifest.json").read_text() == manifest


def test_photos_that_a_corpus_leaves_out_and_names_again_are_not_encoded_again(project, encoded):
    project.prepare()
    project.write_coco({"3.png": ["A bird."]})
    project.prepare()
    type(project)(project.folder).prepare()
    assert (project.photo_names("pivot_captions")[-1], encoded()) == ("4.png", 7)


def test_data_of_release_0_1_keeps_its_fingerprint_until_a_row_changes(project):
    def fingerprint():
        project.prepare()
        return read_manifest(project.data).fingerprint

    own, store = fingerprint(), project.folder / "all.h5"
    extract_features([project.folder / "photos"], store, "pixels")
    settings = project.settings

    def as_released():
        """With 5.png in its store, though no row names it."""
        shutil.rmtree(project.data)
        project.settings = {"pivot": '"en"', "target": '"de"', "features": '"all.h5"'}
        released, project.settings = fingerprint(), settings
        return released

    released = as_released()
    assert fingerprint() == fingerprint() == released != own
    for name, lines in {"train.txt": ["1.png", "0.png", "2.png"], "valid.1.de": ["Ein Tier.", ""]}.items():
        released = as_released()
        project.write(name, *lines)
        assert fingerprint() != released


def test_known_new_and_unreadable_photos_keep_their_order(tmp_path, encoded):
    photos = [Photo(write_photo(tmp_path / f"{number}.png", number)) for number in range(6)]
    expected = [regions.features for regions in FeatureCache("pixels").encode(photos[::2], PixelEncoder)]
    photos[1].path.write_text("broken")
    photos[3].path.unlink()
    encoded()
    outcomes = list(FeatureCache("pixels").encode(photos, PixelEncoder))
    np.testing.assert_array_equal([regions.features for regions in outcomes[::2]], expected)
    assert ([error.path.name for error in outcomes[1:4:2]], encoded()) == (["1.png", "3.png"], 1)


def test_a_named_precision_gets_no_features_of_another(project, encoded):
    project.prepare()
    photos = [Photo(project.folder / "photos" / name) for name in ("0.png", "5.png")]
    encoded()
    for precision, count in [("int8", 2), ("auto", 0), ("fp32", 2), ("fp32", 0)]:
        list(FeatureCache("pixels", precision).encode(photos, PixelEncoder))
        assert encoded() == count, precision


def test_caption_in_fp32_encodes_what_prepare_has_only_in_the_default_precision(project, captrans, encoded):
    project.prepare()
    encoded()
    for count in (1, 0):
        captrans("caption", BUNDLE, project.folder / "photos/0.png", "--precision", "fp32")
        assert encoded() == count


def test_a_photo_that_changes_while_it_is_encoded_is_not_kept_under_its_old_content(tmp_path, monkeypatch):
    photo, encode = Photo(write_photo(tmp_path / "a.png", 1)), PixelEncoder.encode
    digest, numbers = content_digest(photo), iter([2, 3])
    monkeypatch.setattr(
        PixelEncoder, "encode", lambda *given: write_photo(photo.path, next(numbers)) and encode(*given)
    )
    list(FeatureCache("pixels").encode([photo], PixelEncoder))
    assert FeatureCache("pixels").get(digest) is None
    with pytest.raises(UserError, match="changed meanwhile"):
        extract_features([photo.path], tmp_path / "f.h5", "pixels")


def test_a_file_is_read_again_only_if_it_has_changed_or_is_too_fresh_to_tell(tmp_path, monkeypatch):
    path, reads = tmp_path / "a.jpg", []
    path.write_text("one")
    monkeypatch.setattr(memo, "file_digest", lambda path: reads.append(path) or file_digest(path))
    for seconds, count in [(1000, 2), (-1, 3)]:
        monkeypatch.setattr(memo, "SECONDS_TO_SETTLE", seconds)
        assert memo.remembered_digest(path) == memo.remembered_digest(path) == file_digest(path)
        assert len(reads) == count
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert memo.remembered_digest(path) == file_digest(path)


def test_a_damaged_cache_is_named_once_and_stops_nothing(tmp_path, capsys):
    (cache_folder() / "features").mkdir()
    (cache_folder() / "features/cache.db").write_text("not a database" * 100)
    photos = [Photo(write_photo(tmp_path / f"{number}.png", number)) for number in range(2)]
    assert [len(regions.features) for regions in FeatureCache("pixels").encode(photos, PixelEncoder)] == [16, 16]
    assert capsys.readouterr().err.count("features cannot keep work") == 1
