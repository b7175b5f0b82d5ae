import multiprocessing
from collections import Counter

import numpy as np
import pytest

from fairseq_captrans.data.epochs import _by_length
from fairseq_captrans.data.streams import PHOTO_TO_TARGET
from fairseq_captrans.modules.symbols import PAD

SMALL_LOADER = {"max_sentences": 8, "num_workers": 1}


def drawn(system, epoch, stream):
    """The target of each example of a stream, as something that can be counted."""
    dataset = system.epoch(epoch).dataset
    return [tuple(dataset[row][stream].target.tolist()) for row in range(len(dataset))]


def triplet_sentences(system, role):
    data = system.task.data
    column = data.text(data.manifest.tables["triplets"], role)
    return [tuple(column[row].tolist()) for row in range(len(column))]


def test_every_update_has_three_batches_and_an_epoch_is_one_pass_over_the_triplets(system):
    joint = system()
    batches = joint.batches()
    assert sorted(row for batch in batches for row in batch["id"].tolist()) == list(range(40))
    for batch in batches:
        assert batch["caption"]["nsentences"] == batch["translation"]["nsentences"] == batch["nsentences"]


def test_the_pairs_are_drawn_afresh_each_epoch_also_in_a_loader_process(system):
    task = system().task
    task.load_dataset("train")

    def captions(epoch):
        batches = task.get_batch_iterator(task.dataset("train"), epoch=epoch, **SMALL_LOADER).next_epoch_itr()
        return {tuple(target) for batch in batches for target in batch["caption"]["target"].tolist()}

    others = set(multiprocessing.active_children())
    first = captions(1)
    [worker] = set(multiprocessing.active_children()) - others
    second = captions(2)
    assert not worker.is_alive()
    assert len(first - second) > 15
    assert captions(1) == first


def test_the_draw_depends_on_the_seed_and_the_epoch_alone(system):
    walked, jumped = system(), system()
    for epoch in (1, 2):
        walked.epoch(epoch)
    assert drawn(walked, 3, 2) == drawn(jumped, 3, 2) != drawn(system(flags="--seed 2"), 3, 2)


@pytest.mark.parametrize(("flags", "expected"), [("", 10), ("--triplet-share 0.75", 30), ("--triplet-share 0", 0)])
def test_the_triplets_share_of_the_auxiliary_batches(system, flags, expected):
    joint = system(flags=flags)
    triplets = set(triplet_sentences(joint, "target"))
    assert sum(target in triplets for target in drawn(joint, 1, 2)) == expected


def test_the_translator_sees_each_triplet_as_often_as_asked_and_each_chosen_pair_once(system):
    translator = system("attention_translator", "--triplet-repeats 3 --max-translation-pairs 25")
    counts = Counter(drawn(translator, 1, 0))
    assert {counts.pop(sentence) for sentence in triplet_sentences(translator, "target")} == {3}
    assert list(counts.values()) == [1] * 25


def test_sorting_by_length_saves_padding(system):
    def padding(flags):
        batches = system("attention_captioner", flags).batches()
        return sum(int((batch["target"] == PAD).sum()) for batch in batches)

    assert padding("") < padding("--length-pool 1") / 2


def test_training_validates_on_every_photo_in_batches_by_length(system):
    epoch = system("attention_captioner").epoch(split="valid", batch_size=4)
    rows = np.concatenate(epoch.frozen_batches).tolist()
    lengths = [len(epoch.dataset[row].target) for row in rows]
    assert lengths == sorted(lengths)
    assert rows != sorted(rows) == list(range(len(epoch.dataset)))


@pytest.mark.parametrize("pool", [1, 7, 20, 1000])
def test_each_pool_is_in_the_order_that_a_resumed_run_of_any_release_expects(pool):
    sizes = np.random.default_rng(0).integers(1, 5, (100, 2), dtype=np.int32) * 300
    wanted = sorted(range(100), key=lambda place: (place // pool, sizes[place, 1], sizes[place, 0]))
    assert _by_length(sizes, pool).tolist() == wanted


@pytest.mark.parametrize(("train_on", "triplets", "pairs"), [("triplets", 40, 0), ("pairs", 0, 120), ("all", 40, 120)])
def test_training_on_the_triplets_or_the_pairs_alone(system, train_on, triplets, pairs):
    translator = system("attention_translator", f"--train-on {train_on}")
    own = set(triplet_sentences(translator, "target"))
    assert Counter(target in own for target in drawn(translator, 1, 0)) == Counter({True: triplets, False: pairs})


def test_the_sample_of_training_photos_is_scored_against_their_own_captions(system, monkeypatch):
    monkeypatch.setattr("fairseq_captrans.data.training.SAMPLE_SIZE", 10)
    task = system().task
    _, examples, references = task.training.sample(PHOTO_TO_TARGET)
    assert len(examples) == 10
    assert references == {row.id: [task.data.ids_to_text(row.target.tolist(), "target")] for row in examples}
