"""Several samples, several pivots, several models."""

import pytest
import torch

from fairseq_captrans.decoding import consensus
from fairseq_captrans.decoding.beam import Hypothesis, beam_search
from fairseq_captrans.decoding.consensus import decode_by_consensus
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import System, as_batch, decode
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.decoding.sampling import sample_sentences
from fairseq_captrans.modules.network import build_captioner, shift_right
from fairseq_captrans.modules.symbols import EOS, PAD, UNK
from tests.helpers import FEATURE_WIDTH, PIVOT_WORDS, TARGET_WORDS, networks, opinionated, photos, sentences


def probabilities(reading, tokens):
    target = torch.tensor([tokens])
    return (
        reading.network(reading.source, reading.lengths, shift_right(target))
        .softmax(dim=2)
        .gather(2, target[:, :, None])
        .flatten()
    )


def test_an_ensemble_scores_by_the_mean_probability_even_if_only_one_member_has_a_pivot():
    captioner, translator = map(opinionated, networks())
    direct = opinionated(build_captioner(FEATURE_WIDTH, TARGET_WORDS, 6).double())
    photo, search = photos(4), Search(max_length=6)
    [found] = decode([System(direct), System(translator, captioner)], *photo, search)
    assert found.pivot == beam_search([Reading(captioner, *photo)], search)[0][0].tokens
    readings = Reading(direct, *photo), Reading(translator, *as_batch([found.pivot], "cpu"))
    for hypothesis in found.hypotheses:
        mean = sum(probabilities(reading, hypothesis.tokens) for reading in readings) / 2
        assert hypothesis.token_scores == pytest.approx(mean.log().tolist(), abs=1e-5)


def test_words_are_drawn_by_their_probability_among_the_likeliest():
    captioner, photo = networks()[0], photos(4)
    evenly = ((torch.arange(2000) + 0.5) / 2000).view(1, -1, 1)
    tokens, lengths = sample_sentences([Reading(captioner, *photo)], evenly, among=3)
    first = captioner(*photo, torch.tensor([[EOS]]))[0, 0, UNK + 1 :].topk(3)
    shares = tokens[:, 0].bincount(minlength=PIVOT_WORDS)[first.indices + UNK + 1] / 2000
    assert shares.tolist() == pytest.approx(first.values.softmax(dim=0).tolist(), abs=1e-3)
    assert set(tokens[:, 1].tolist()) == {EOS}
    assert set(lengths.tolist()) == {2}


def test_a_batch_is_sampled_as_its_photos_are_alone():
    captioner = opinionated(networks()[0])
    features, lengths = photos(*[2, 5, 3] * 3)
    chance = torch.rand(9, 2, 12)
    tokens, sizes = sample_sentences([Reading(captioner, features, lengths)], chance, among=6)
    assert len(set(sizes.view(9, 2).amax(dim=1).tolist())) > 1, "photos must leave the batch at different steps"
    for row in range(9):
        reading = Reading(captioner, features[row : row + 1], lengths[row : row + 1])
        alone, _ = sample_sentences([reading], chance[row : row + 1], among=6)
        assert tokens[2 * row : 2 * row + 2, : alone.size(1)].tolist() == alone.tolist()
    assert (tokens != PAD).sum(dim=1).tolist() == sizes.tolist()


def test_several_sentences_a_photo_get_the_probabilities_that_each_has_alone():
    captioner, (features, lengths) = opinionated(networks()[0]), photos(2, 4)
    tokens, sizes = sentences(PIVOT_WORDS, 3, 5, 2, 4, 5, 3)
    found = captioner.log_probabilities(features, lengths, tokens)
    for number, size in enumerate(sizes.tolist()):
        reading = Reading(captioner, features[number // 3][None], lengths[number // 3][None])
        expected = probabilities(reading, tokens[number, :size].tolist()).log().tolist()
        assert found[number].tolist() == pytest.approx(expected + [0] * (5 - size), abs=1e-5)


def test_the_caption_most_like_the_others_wins_with_its_own_pivot_however_unlikely():
    captions = [[9, 9, 9], [4, 5, 6], [4, 5, 7], [8, 5, 6], [4, 5, 6]]
    found = consensus._by_agreement([([n], Hypothesis(tokens, [], -n)) for n, tokens in enumerate(captions)], most=9)
    assert (found.hypotheses[0].tokens, found.pivot) == ([4, 5, 6], [1])
    assert [len(found.hypotheses), found.hypotheses[-1].tokens] == [4, [9, 9, 9]]


def test_the_consensus_depends_neither_on_the_batch_nor_on_the_seed(monkeypatch):
    monkeypatch.setattr(consensus, "PIVOTS_AT_A_TIME", 7)
    captioner, translator = map(opinionated, networks())
    systems, search, (features, lengths) = [System(translator, captioner)], Search(max_length=6), photos(2, 5, 3, 4, 5)
    together = decode_by_consensus(systems, features, lengths, search, 8)
    assert [found.pivot for found in together] != [found.pivot for found in decode(systems, features, lengths, search)]
    for row, found in enumerate(together):
        torch.manual_seed(row)
        [alone] = decode_by_consensus(systems, features[row : row + 1], lengths[row : row + 1], search, 8)
        [[translation, *_]] = beam_search([Reading(translator, *as_batch([found.pivot], "cpu"))], search)
        assert (alone.pivot, alone.hypotheses[0].tokens) == (found.pivot, found.hypotheses[0].tokens)
        assert translation.tokens == found.hypotheses[0].tokens
