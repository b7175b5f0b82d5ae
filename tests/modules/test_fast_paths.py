import pickle
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from benchmarks import plain
from fairseq_captrans.modules import decoder
from fairseq_captrans.modules.activations import tanh
from fairseq_captrans.modules.attention import AdditiveAttention
from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.encoders import Encoding, padding_mask
from fairseq_captrans.modules.gru import read_by_steps, read_packed
from fairseq_captrans.modules.stepwise import StepLinear
from tests.helpers import PIVOT_WORDS, gradients, networks, photos, sentences


def test_the_gru_by_steps_equals_torchs():
    gru = torch.nn.GRU(6, 6, batch_first=True, bidirectional=True).double()
    gru.words = torch.nn.Parameter(torch.randn(4, 7, 6, dtype=torch.float64))
    words, lengths = gru.words, torch.tensor([2, 6, 1, 6])
    ours, theirs = (read(gru, words, lengths) for read in (read_by_steps, read_packed))
    assert_close(ours, theirs)
    assert_close(*(gradients(values.sin().sum() + last.cos().sum(), gru) for values, last in (ours, theirs)))


def test_a_layer_large_enough_to_be_packed_equals_the_plain_one():
    layer = torch.nn.Linear(256, 300, bias=False)

    def loss(linear):
        first = linear(torch.linspace(-1, 1, 5 * 256).view(5, 256))
        return linear(first[:3, 20:276].tanh()).square().mean()

    assert_close(gradients(loss(StepLinear(layer.weight)), layer), gradients(loss(layer), layer))


def test_a_layer_packed_in_bf16_equals_the_plain_one():
    layer, rows = torch.nn.Linear(256, 300, bias=False), torch.randn(5, 256)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert_close(StepLinear(layer.weight)(rows), layer(rows))


@pytest.mark.parametrize("activation", [torch.relu_, torch.tanh_, torch.sin_], ids=["relu", "tanh", "any other"])
def test_attention_over_a_loop_has_the_gradients_of_autograd(activation):
    """With several queries a row, and a loss on the weights too."""
    attention = AdditiveAttention(6, activation).double()
    attention.values = torch.nn.Parameter(torch.randn(2, 4, 6, dtype=torch.float64))
    first = torch.randn(6, 6, dtype=torch.float64)

    def loss(reader):
        memory = attention.remember(Encoding(attention.values, padding_mask(torch.tensor([4, 3]), 4), first))
        read, contexts, total = reader(memory), first, 0
        for _ in range(3):
            contexts, weights = read(attention.query(contexts))
            total += weights.square().sum()
        return total + contexts.sin().sum()

    by_autograd = loss(lambda memory: partial(attention, memory=memory))
    assert_close(gradients(loss(attention.for_loop), attention), gradients(by_autograd, attention))


def test_an_lstm_that_runs_ahead_may_ask_its_attention_in_any_portions(monkeypatch):
    captioner, _ = networks(modern=True)
    batch = *photos(4, 2, 5), sentences(PIVOT_WORDS, 3, 6, 1, 2, 4, 5)[0]  # two sentences a photo
    at_once = captioner.loss(*batch)
    monkeypatch.setattr(decoder, "MOST_ACTIVATIONS", 4 * 6 * 5 * 8)  # four steps
    in_portions = captioner.loss(*batch)
    apart = plain.caption_loss(captioner, *(part.repeat_interleave(2, dim=0) for part in batch[:2]), batch[2])
    wanted = gradients(apart, captioner)
    assert_close([gradients(loss, captioner) for loss in (at_once, in_portions)], [wanted, wanted])


def test_the_fast_tanh_equals_torchs():
    x = torch.cat([torch.linspace(-12, 12, 1001), torch.tensor([-3e38, 3e38])])
    assert_close(tanh(x), x.tanh(), atol=3e-7, rtol=0)


def test_networks_can_be_pickled():
    for network in networks():
        assert_close(pickle.loads(pickle.dumps(network)).state_dict(), network.state_dict())


def test_dropout_drops_its_share_independently_and_only_in_training():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.3), torch.ones(100_001, 4)
    kept = dropout(ones)
    assert kept.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert kept.mean(dim=0).tolist() == pytest.approx([1] * 4, abs=0.01)
    assert_close(kept.t().corrcoef(), torch.eye(4), atol=0.02, rtol=0)
    assert torch.equal(dropout.eval()(ones), ones)
