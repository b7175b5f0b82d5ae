import pytest
import torch
from torch.testing import assert_close

from fairseq_captrans.modules.dropout import Dropout
from fairseq_captrans.modules.gru import read_by_steps, read_packed
from fairseq_captrans.modules.stepwise import StepLinear
from tests.helpers import gradients


def test_the_gru_by_steps_equals_torchs():
    gru = torch.nn.GRU(6, 6, batch_first=True, bidirectional=True).double()
    words, lengths = torch.randn(4, 7, 6, dtype=torch.float64), torch.tensor([2, 6, 1, 6])
    ours, theirs = (read(gru, words, lengths) for read in (read_by_steps, read_packed))
    assert_close(ours, theirs)
    assert_close(*(gradients(values.sin().sum() + last.cos().sum(), gru) for values, last in (ours, theirs)))


def test_a_layer_large_enough_to_be_packed_equals_the_plain_one():
    layer = torch.nn.Linear(256, 300, bias=False)

    def loss(linear):
        first = linear(torch.linspace(-1, 1, 5 * 256).view(5, 256))
        return linear(first[:3, 20:276].tanh()).square().mean()

    assert_close(gradients(loss(StepLinear(layer.weight)), layer), gradients(loss(layer), layer))


def test_dropout_drops_its_share_independently_and_only_in_training():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.3), torch.ones(100_001, 4)
    kept = dropout(ones)
    assert kept.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert kept.mean(dim=0).tolist() == pytest.approx([1] * 4, abs=0.01)
    assert_close(kept.t().corrcoef(), torch.eye(4), atol=0.02, rtol=0)
    assert torch.equal(dropout.eval()(ones), ones)
