"""The cached steps against fairseq's own layers, which teacher forcing runs through."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fairseq_captrans.decoding.beam import beam_search
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import as_batch
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.modules import gumbel
from fairseq_captrans.modules.encoders import RegionEncoder
from fairseq_captrans.modules.symbols import BOS, EOS, PAD
from fairseq_captrans.modules.transformer import Stack, build_transformer_captioner, build_transformer_translator
from tests.helpers import FEATURE_WIDTH, PIVOT_WORDS, TARGET_WORDS, gradients, photos, sentences

OURS = Stack(width=8, layers=2, heads=2, inner_width=12)
STOCK = replace(OURS, normalize_before=False, normalize_output=False, normalize_embedding=True, learn_positions=True)
CLOSE = {"atol": 1e-5, "rtol": 1e-4}  # fairseq takes its softmax in single precision


def unsettled(network):
    """Biases and norms start as zeros and ones, which would hide a step that left them out."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return network.double()


def captioner(shape=OURS):
    torch.manual_seed(1)
    regions = RegionEncoder(FEATURE_WIDTH, 8, dropout=0, feature_dropout=0, normalize=False)
    return unsettled(build_transformer_captioner(regions, PIVOT_WORDS, shape, shape))


def translator(shape=OURS):
    torch.manual_seed(1)
    return unsettled(build_transformer_translator(PIVOT_WORDS, TARGET_WORDS, shape, shape))


def some_sentences(*lengths):
    return sentences(PIVOT_WORDS, *lengths)


@pytest.mark.parametrize("shape", [OURS, STOCK])
@pytest.mark.parametrize(("build", "batch"), [(captioner, photos), (translator, some_sentences)])
def test_search_scores_as_fairseqs_layers_do_on_each_row_alone(build, batch, shape):
    network = build(shape)
    source, lengths = batch(*[2, 5, 3, 4] * 2)
    found = beam_search([Reading(network, source, lengths)], Search(max_length=7, min_length=3))
    for row, hypotheses in enumerate(found):
        tokens, _ = as_batch([hypothesis.tokens for hypothesis in hypotheses], "cpu")
        expected = network.log_probabilities(source[row, None, : lengths[row]], lengths[row, None], tokens)
        for hypothesis, scores in zip(hypotheses, expected.tolist(), strict=True):
            assert hypothesis.token_scores == pytest.approx(scores[: len(hypothesis.tokens)], abs=1e-4)


def test_the_joint_loss_has_the_gradient_of_dense_one_hot_words(monkeypatch):
    first, second, limit = captioner(), translator(), 5
    (features, lengths), (target, _) = photos(*[2, 5, 3, 4] * 3), sentences(TARGET_WORDS, *[3, 4] * 6)
    noise = 6 * torch.rand(limit, 12, PIVOT_WORDS).double()
    options = {"temperature": 0.5, "max_length": limit, "noise": lambda *at: noise[at]}
    ours = gumbel.joint_loss(first, second, features, lengths, target, **options)

    decoder, encoding = first.decoder, first.encoder(features, lengths)
    monkeypatch.setattr(decoder.embedding, "forward", lambda one_hot: one_hot @ decoder.embedding.weight)
    words = end = F.one_hot(torch.full((12, 1), EOS), PIVOT_WORDS).double()
    for step in range(limit):
        scores = decoder.output(decoder.read_out(decoder(encoding, words).features()[:, -1])) + noise[step]
        soft = (scores.index_fill(1, torch.tensor([BOS, PAD]), -torch.inf) / 0.5).softmax(dim=1)
        words = torch.cat([words, (F.one_hot(soft.argmax(dim=1), PIVOT_WORDS) + soft - soft.detach())[:, None]], dim=1)
    pivot = torch.cat([words[:, 1:], end], dim=1)
    sizes = (pivot.argmax(dim=2) == EOS).int().argmax(dim=1) + 1
    assert len(sizes.unique()) > 2, "rows must leave the batch at different steps"
    plain = second.loss(pivot @ second.source_embedding.weight, sizes, target)
    assert_close(ours, plain, **CLOSE)
    assert_close(gradients(ours, first, second), gradients(plain, first, second), **CLOSE)


def test_it_matters_where_a_region_is_and_padding_gets_no_attention():
    network, (features, lengths) = captioner(), photos(4, 2)
    tokens, _ = some_sentences(3, 3)
    swapped = features[:, [1, 0, 2, 3]]
    assert (network(features, lengths, tokens) - network(swapped, lengths, tokens)).abs().max() > 1e-3
    weights = network.follow(features, lengths, tokens).attention()
    assert weights.shape == (2, 3, 4)
    assert_close(weights[1, :, :2].sum(dim=1), torch.ones(3), check_dtype=False)


def test_regions_and_words_past_the_last_position_are_still_read():
    assert captioner().loss(*photos(200), some_sentences(3)[0]).isfinite()
    assert translator(replace(STOCK, positions=4)).loss(*some_sentences(9), some_sentences(9)[0]).isfinite()
