import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from fairseq_captrans.metrics.cider import CiderIndex
from fairseq_captrans.metrics.controls import controls
from fairseq_captrans.metrics.scores import cider

SENTENCE = st.lists(st.sampled_from("abcde"), min_size=1, max_size=12)
PHOTOS = [[f"a {colour} {thing} sits here"] for colour in ("red", "blue", "green") for thing in ("dog", "cat", "hen")]


@given(st.lists(st.lists(SENTENCE, min_size=1, max_size=3), min_size=2, max_size=5), SENTENCE | st.just(["z"]))
def test_the_index_scores_as_pycocoevalcap_does(references, words):
    truths = {photo: [" ".join(text) for text in texts] for photo, texts in enumerate(references)}
    _, expected = Cider().compute_score(truths, {photo: [" ".join(words)] for photo in truths})
    assert CiderIndex(references).against_every_photo(words) == pytest.approx(100 * expected)


def test_the_shuffled_score_is_the_mean_over_all_shuffles_that_move_every_photo():
    references = PHOTOS[:4]
    captions = ["a red dog", "a red cat sits", "a blue hen", "a blue dog sits here"]
    orders = [order for order in itertools.permutations(range(4)) if all(a != b for a, b in enumerate(order))]
    expected = np.mean([cider([captions[row] for row in order], references, "en") for order in orders])
    assert controls(captions, references, "en", [])["shuffled"].cider == pytest.approx(expected)


def test_a_model_that_sees_beats_both_and_one_that_does_not_beats_neither():
    seeing = controls([texts[0] for texts in PHOTOS], PHOTOS, "en", [])
    assert [control.beaten for control in seeing.values()] == [True, True]
    blind = controls(["a zebra"] * len(PHOTOS), PHOTOS, "en", ["a fish", "A red dog sits here."])
    assert [control.beaten for control in blind.values()] == [False, False]
    assert blind["constant"].caption == "A red dog sits here."
    assert blind["constant"].cider == pytest.approx(cider(["a red dog sits here"] * len(PHOTOS), PHOTOS, "en"))
