"""Adding photos to a store: cheaply, wholly or not at all, and unseen by those who share the file."""

import errno
import os
import shutil
import signal
import sys
import threading
from functools import partial
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import pytest

from fairseq_captrans.support.amending import amending
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.vision.store import FeatureStore, StoredPhoto, add_to_store, write_store
from tests.helpers import write_photo

RELEASED = Path(__file__).parents[1] / "stored/v1/data/features0.h5"


def photos(numbers, width=200):
    for number in numbers:
        features = np.random.default_rng(number).random((1 + number % 20, width)).astype(np.float16)
        boxes = features[:, :4].astype(np.float32) if number % 3 == 2 else None
        yield StoredPhoto(f"ä/{number}.jpg", f"{number:064}", features, boxes)


def plain(stored):
    return [(*photo[:2], photo.features.tobytes(), photo.boxes is None or photo.boxes.tobytes()) for photo in stored]


def content(path):
    store = FeatureStore(path)
    return plain(map(store.photo, range(len(store))))


def add(path, numbers):
    add_to_store(FeatureStore(path), photos(numbers))


@pytest.fixture(params=["new", "released"])
def store(request, tmp_path):
    if request.param == "new":
        write_store(tmp_path / "f.h5", "pixels", photos([0, 1]))
    else:
        shutil.copyfile(RELEASED, tmp_path / "f.h5")
    return tmp_path / "f.h5"


def test_a_store_grows_in_place_and_stays_one_plain_hdf5_file(store):
    before, inode = content(store), store.stat().st_ino
    for numbers in ([3], range(4, 300), [300]):
        add(store, numbers)
    assert content(store) == before + plain(photos(range(3, 301)))
    assert (store.stat().st_ino, os.listdir(store.parent)) == (inode, ["f.h5"])
    with h5py.File(store) as file:
        assert (file.attrs["version"], file["names"].asstr()[-1]) == (1, "ä/300.jpg")
        assert file["features"][file["offsets"][-2] :].tobytes() == next(photos([300])).features.tobytes()


def test_the_command_writes_what_the_new_photos_need_and_takes_a_copy_from_the_store(tmp_path, monkeypatch):
    path, written, pwrite = tmp_path / "f.h5", [], os.pwrite
    write_store(path, "pixels", photos(range(1000)))
    write_photo(tmp_path / "photos/a.png", 1)
    monkeypatch.setattr(os, "pwrite", lambda *arguments: written.append(pwrite(*arguments)) or written[-1])
    inode = path.stat().st_ino
    assert extract_features([tmp_path / "photos"], path, "pixels").encoded == 1
    assert sum(written) < path.stat().st_size / 20
    shutil.copy(tmp_path / "photos/a.png", tmp_path / "photos/b.png")
    assert extract_features([tmp_path / "photos"], path, "pixels").encoded == 0
    first, copy = content(path)[-2:]
    assert (path.stat().st_ino, copy) == (inode, ("photos/b.png", *first[1:]))


def test_a_kill_within_any_write_leaves_the_old_photos_or_all_and_the_next_command_goes_on(store, monkeypatch):
    before, states, pwrite = content(store), [], os.pwrite

    def in_halves(descriptor, data, place):
        count = pwrite(descriptor, data[: max(64, len(data) // 2 + 1, len(data) - 64)], place)
        states.append(store.read_bytes())
        return count

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", in_halves)
        add(store, [5])
    counts = []
    for state in states:
        store.write_bytes(state)
        counts.append(len(FeatureStore(store)) - len(before))
        add(store, [8])
        found = FeatureStore(store)
        last = plain(map(found.photo, range(len(before) - 1, len(found))))
        assert last == before[-1:] + plain(photos([5] * counts[-1] + [8]))
        assert found.names[: len(before)] == [name for name, *_ in before]
        found.close()
    assert counts == sorted(counts)
    assert min(counts.count(0), counts.count(1)) > 3


def test_a_full_disk_leaves_the_store_as_it_was_and_is_named(store, monkeypatch):
    before, pwrite, refused = store.read_bytes(), os.pwrite, 0

    def with_little_room(descriptor, data, place):
        if place + len(data) > len(before) + refused * 4000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(descriptor, data, place)

    monkeypatch.setattr(os, "pwrite", with_little_room)
    while True:
        try:
            add(store, [17, 18])
            break
        except OSError as error:
            assert (error.errno, error.filename, store.read_bytes()) == (errno.ENOSPC, str(store), before)
            refused += 1
    assert refused > 3
    assert content(store)[-2:] == plain(photos([17, 18]))


def test_ctrl_c_within_any_of_hdf5s_writes_stops_the_command_and_loses_nothing(store, monkeypatch):
    before, pwrite, writes = store.read_bytes(), os.pwrite, []
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupted(last, *arguments):
        writes.append(1)
        if len(writes) == last:
            signal.getsignal(signal.SIGINT)(signal.SIGINT, sys._getframe(1))
        return pwrite(*arguments)

    for last in count(1):
        writes.clear()
        monkeypatch.setattr(os, "pwrite", partial(interrupted, last))
        with pytest.raises(KeyboardInterrupt):
            add(store, [17])
        if store.read_bytes() != before:
            break
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert last > 3
    assert content(store)[-1:] == plain(photos([17]))


def test_what_a_killed_writer_left_at_the_end_is_cut_off(store):
    with store.open("ab") as file:
        file.write(b"x" * 1_000_000)
    size = store.stat().st_size
    add(store, [3])
    assert store.stat().st_size < size - 900_000


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_data_that_shares_the_file_keeps_its_bytes(store, link):
    before, shared = store.read_bytes(), store.rename(store.with_name("features0.h5"))
    link(shared, store)
    add(store, [3])
    assert shared.read_bytes() == before
    assert content(store) == content(shared) + plain(photos([3]))


def test_a_reader_keeps_the_store_that_it_opened_and_shares_that_one(store):
    before, reader = content(store), FeatureStore(store)
    add(store, range(3, 100))
    assert plain(map(reader.photo, range(len(reader)))) == before
    reader.share_as(store.with_name("features0.h5"))
    assert content(store.with_name("features0.h5")) == before
    assert len(FeatureStore(store)) == len(before) + 97


def test_a_reader_waits_while_the_file_is_amended(store, monkeypatch):
    waits = threading.Event()
    monkeypatch.setattr("fairseq_captrans.support.amending.say", lambda _: waits.set())
    opened = []
    reader = threading.Thread(target=lambda: opened.append(FeatureStore(store).encoder))
    with amending(store) as raw:
        with h5py.File(raw, "r+") as file:
            file.attrs["encoder"] = "amended"
        reader.start()
        assert waits.wait(30)
    reader.join()
    assert opened == ["amended"]


def test_a_store_whose_size_another_program_fixed_is_written_anew(store):
    before = content(store)
    with h5py.File(store, "r+") as file:
        features = file.pop("features")[:]
        file["features"] = features
    add(store, [3])
    assert content(store) == before + plain(photos([3]))


def test_a_store_keeps_the_precision_that_it_began_with(tmp_path):
    write_photo(tmp_path / "photos/a.png", 1)
    extract_features([tmp_path / "photos"], tmp_path / "f.h5", "pixels", "fp32")
    write_photo(tmp_path / "photos/b.png", 2)
    extract_features([tmp_path / "photos"], tmp_path / "f.h5", "pixels")
    assert FeatureStore(tmp_path / "f.h5").precision == "fp32"
    with pytest.raises(UserError, match="made with --precision auto, not fp32"):
        extract_features([tmp_path / "photos"], shutil.copyfile(RELEASED, tmp_path / "old.h5"), "pixels", "fp32")
