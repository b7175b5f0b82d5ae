import json

import pytest

from fairseq_captrans import Captioner, Search
from tests.helpers import STORED


def test_a_key_names_what_was_chosen_and_is_the_beam_alone_in_released_journals():
    assert [Search().key, Search(beam_size=5, min_length=4).key] == ["3", "5 min_length=4"]
    assert Search(length_penalty=0.0).key != Search().key


def test_a_models_defaults_fill_only_what_is_open():
    filled = Search(length_penalty=0.0).with_defaults(length_penalty=2.0, max_length=7)
    assert filled == Search(length_penalty=0.0, max_length=7)


def test_the_captioner_takes_a_search_or_the_beam_alone():
    captioner, photos = Captioner.load(STORED / "run"), [STORED / "test-0000.png"]
    assert captioner.caption(photos, search=Search(beam_size=1)) == captioner.caption(photos, beam_size=1)
    [short] = captioner.caption(photos, search=Search(max_length=1), beam_size=2)
    assert (len(short.caption.split()), len(short.n_best)) == (1, 2)
    with pytest.raises(ValueError, match="beam_size"):
        captioner.caption(photos, beam_size=0)


def test_captrans_passes_its_flags_on_to_the_search(captrans):
    def caption(*flags, model="run", status=0):
        said = captrans("caption", STORED / model, STORED / "test-0000.png", "--format", "jsonl", *flags, status=status)
        return said.stderr if status else json.loads(said.stdout)["caption"]

    hot = "--sampling", "--temperature", 3, "--beam", 1
    usual = caption()
    assert usual != caption(*hot) == caption(*hot) != caption(*hot, "--seed", 2)
    assert caption(*hot, "--sampling-topk", 1) == caption("--beam", 1)
    assert caption("--prefix", "Ein Ring ist", "--pivots", 3).startswith("Ein Ring ist ")
    assert "cannot write '猫'" in caption("--prefix", "Ein 猫", status=2)
    assert "prefix is longer" in caption("--prefix", "ein " * 99, status=2)
    assert "--seed needs --sampling" in caption("--seed", 2, status=2)
    assert "writes no pivot sentence" in caption("--pivots", 2, model="auto", status=2)


def test_pivots_overrule_the_models_own_number():
    captioner, photos = Captioner.load(STORED / "run"), [STORED / "test-0000.png"]
    usual, asked = (captioner.caption(photos, search=Search(pivots=pivots))[0].n_best for pivots in (None, 8))
    captioner._trained.model.cfg.pivots = 8
    assert captioner.caption(photos)[0].n_best == asked != usual
    assert captioner.caption(photos, search=Search(pivots=1))[0].n_best == usual
