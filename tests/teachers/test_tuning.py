from collections import Counter
from itertools import product

import pytest
import torch

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.teachers import tuned_translator, tuning
from fairseq_captrans.teachers.cache import translate_all
from fairseq_captrans.teachers.searches import load_network
from fairseq_captrans.teachers.translators import load_translator
from tests.teachers import tiny_translators as tiny

WORDS = ["".join(letters) for letters in product("abcdefgh", repeat=2)]
PAIRS = [(word, "ja so") for word in WORDS]


def set_learning_rate(monkeypatch, rate):
    plan = tuning.plan_lessons
    monkeypatch.setattr(tuning, "plan_lessons", lambda *given: plan(*given)._replace(learning_rate=rate))


def tuned(folder, pairs=PAIRS):
    return load_translator(folder, ["en", "de"], pairs=pairs, tune=True)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.slow
@pytest.mark.usefixtures("unsaturated_sums")
def test_each_family_learns_to_write_what_it_was_shown(tmp_path, monkeypatch, family):
    set_learning_rate(monkeypatch, 0.02)
    monkeypatch.setattr(tuning, "PASSES_OVER_CAPTIONS", 20)
    target = "ja äh" if "two vocabularies" in family else "ja so"  # that ä has the number of the source's <pad>
    translator = tuned(tiny.FAMILIES[family][0](tmp_path), [(word, target) for word in WORDS])
    assert [draft.text for draft in translator.translate(["ab", "hg"])] == [target] * 2
    assert translator.credit.name == f"{tmp_path.name} (tuned)"


def test_a_tuned_model_is_kept_by_its_pairs(tmp_path, monkeypatch):
    first = tuned(tiny.t5(tmp_path))
    drafts = translate_all(first, ["ab"])
    monkeypatch.delattr(tuned_translator, "load_network")
    assert tuned(str(tmp_path)).translate(["ab"]) == drafts
    others = tuned(str(tmp_path), PAIRS[1:]), load_translator(str(tmp_path), ["en", "de"])
    assert first.identity not in [other.identity for other in others]


def test_a_model_that_tuning_spoils_is_not_used(tmp_path, monkeypatch, capsys):
    set_learning_rate(monkeypatch, -0.01)
    translator = tuned(tiny.marian(tmp_path))
    assert translator.weights() is translator.files
    assert "so the untuned model translates" in capsys.readouterr().err
    assert translator.credit.name == tmp_path.name


@pytest.mark.slow
def test_stopped_tuning_goes_on_to_the_same_weights(tmp_path_factory, monkeypatch):
    folder = tiny.t5(tmp_path_factory.mktemp("model"))
    whole = load_network(tuned(folder).weights()).state_dict()
    monkeypatch.setenv("CAPTRANS_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(tuning, "SECONDS_BETWEEN_SAVES", 0)
    updates = []

    def advance(progress, count=None):
        updates.extend([1] if count is None else [])
        if count is None and len(updates) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(tuning.Progress, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        tuned(folder).weights()
    torch.testing.assert_close(load_network(tuned(folder).weights()).state_dict(), whole, atol=0, rtol=0)
    assert len(updates) == 8  # four passes of two batches


def test_lessons_favour_captions_are_bounded_and_lack_what_is_held_back():
    captions = [(f"caption {number // 2}", str(number)) for number in range(300)]
    others = [(f"other {number}", "") for number in range(9000)]
    lessons = tuning.plan_lessons(captions, others, "t5")
    seen = Counter(pair for batch in lessons.batches for pair in batch)
    held = {pivot for pivot, _ in lessons.held_back}
    assert len(lessons.held_back) == 30
    assert seen == {pair: 4 for pair in captions if pair[0] not in held} | dict.fromkeys(others[:960], 1)
    assert sum(map(len, tuning.plan_lessons(others, [], "t5").batches)) == tuning.MOST_PAIRS_SEEN


@pytest.mark.parametrize(
    ("pairs", "message"),
    [(PAIRS[:19], "needs 20 pairs, and there are 19"), ([(word, "kůň") for word in WORDS], "64 of 64 pairs have a")],
)
def test_too_little_to_learn_from_is_refused(tmp_path, pairs, message):
    with pytest.raises(UserError, match=message):
        tuned(tiny.t5(tmp_path), pairs)
