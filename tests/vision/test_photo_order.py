from itertools import islice

import numpy as np

from fairseq_captrans.vision.photo_order import shuffled, teaching_order


def album(**sizes):
    """Each subject's photos lie close together, and far from the others'."""
    chance, subjects = np.random.default_rng(0), np.eye(32)
    return {
        f"{subject}{number}": 1 + 3 * subjects[place] + chance.normal(0, 0.1, 32)
        for place, (subject, size) in enumerate(sizes.items())
        for number in range(size)
    }


def test_each_subject_is_asked_for_once_and_the_commonest_first():
    vectors = album(a=5, b=20, c=10, d=1)
    order = list(teaching_order(vectors, vectors, []))
    assert [name[0] for name in order[:3]] == ["b", "c", "a"]
    assert sorted(order) == sorted(vectors)
    assert order.index("d0") > 10  # it is like no other photo, so it teaches nothing about them


def test_the_order_goes_on_from_the_captioned_photos():
    vectors = album(a=5, b=20, c=10)
    order = list(teaching_order(vectors, vectors, {"b3", "not encoded"}))
    assert [name[0] for name in order[:2]] == ["c", "a"]
    assert sorted(order) == sorted(set(vectors) - {"b3"})


def test_a_copy_of_a_chosen_photo_waits():
    vectors = dict(zip(map(str, range(60)), np.random.default_rng(0).normal(size=(60, 32)), strict=True))
    vectors["copy"] = vectors["0"]
    order = list(teaching_order(vectors, vectors, []))
    first, second = sorted(map(order.index, ("0", "copy")))
    assert first < 10 and second > 25


def test_photos_beyond_the_pool_and_without_a_vector_follow_in_an_order_that_lasts(monkeypatch):
    monkeypatch.setattr("fairseq_captrans.vision.photo_order.POOL", 8)
    vectors = album(a=6, b=6)
    names = [*vectors, *(f"new{number}\udcff" for number in range(50))]
    order, pool = list(teaching_order(names, vectors, [])), shuffled(vectors)[:8]
    assert set(order[:8]) == set(pool)
    assert order[8:] == [name for name in shuffled(names[::-1]) if name not in pool]
    assert list(teaching_order(names, {}, [])) == shuffled(names) != sorted(names)


def test_one_photo_and_identical_photos_have_an_order():
    vectors = dict.fromkeys("abc", np.zeros(4))
    assert list(islice(teaching_order("a", vectors, []), 5)) == ["a"]
    assert list(teaching_order("abc", vectors, "a")) == shuffled("bc")
