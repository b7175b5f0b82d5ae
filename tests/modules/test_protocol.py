"""A decoder without recurrence, which shares no code with the LSTM, does all that the LSTM does."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.sequence_generator import SequenceGenerator
from torch import nn
from torch.testing import assert_close

from fairseq_captrans import register
from fairseq_captrans.data.examples import tensors
from fairseq_captrans.decoding.beam import beam_search
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import System, as_batch, decode
from fairseq_captrans.decoding.predictors import Reading
from fairseq_captrans.decoding.sampling import sample_sentences
from fairseq_captrans.models import captioner as captioner_module
from fairseq_captrans.models import translator as translator_module
from fairseq_captrans.models import two_stages
from fairseq_captrans.models.checkpoints import read_checkpoint
from fairseq_captrans.models.warm_start import copy_weights
from fairseq_captrans.modules import gumbel
from fairseq_captrans.modules.network import Network, attention_weights
from fairseq_captrans.modules.symbols import BOS, EOS, PAD, UNK
from tests.helpers import PIVOT_WORDS, gradients, networks, opinionated, photos, save_part


class PoolingDecoder(nn.Module):
    """The last word and the mean of all the words so far ask where to look. Its state grows, like a Transformer's."""

    def __init__(self, vocabulary_size, width):
        super().__init__()
        self.words = nn.ModuleDict(
            {"read": nn.Embedding(vocabulary_size, width), "write": nn.Linear(width, vocabulary_size)}
        )
        self.query, self.mix = nn.Linear(2 * width, width), nn.Linear(2 * width, width)

    embedding = property(lambda self: self.words["read"])
    output = property(lambda self: self.words["write"])

    def forward(self, encoding, previous_tokens):
        features, weights = self.look(encoding.values, encoding.padding, self.embedding(previous_tokens))
        return SimpleNamespace(features=lambda: features, attention=lambda: weights)

    def look(self, values, padding, embedded):
        values, padding = (part.repeat_interleave(len(embedded) // len(values), dim=0) for part in (values, padding))
        means = embedded.cumsum(dim=1) / torch.arange(1, embedded.size(1) + 1)[:, None]
        queries = self.query(torch.cat([embedded, means], dim=2))
        weights = (queries @ values.mT).masked_fill(padding[:, None], -torch.inf).softmax(dim=2)
        return torch.cat([queries, weights @ values], dim=2), weights

    def read_out(self, features):
        return self.mix(features).tanh()

    def steps(self):
        return self

    def start(self, encoding):
        return encoding.values, encoding.padding, encoding.values[:, :0]

    def step(self, state, words, embedded=None):
        values, padding, written = state
        written = torch.cat([written, (self.embedding(words) if embedded is None else embedded)[:, None]], dim=1)
        features, _ = self.look(values, padding, written)
        return self.output(self.read_out(features[:, -1])), (values, padding, written)

    def select(self, state, hypotheses, rows=None):
        values, padding, written = state
        rows = slice(None) if rows is None else rows
        return values[rows], padding[rows], written[hypotheses]


def pooling(network):
    vocabulary_size, width = network.decoder.embedding.weight.shape
    return Network(network.encoder, PoolingDecoder(vocabulary_size, width).to(network.decoder.output.weight.dtype))


@pytest.fixture
def pair():
    captioner, translator = (opinionated(pooling(network)) for network in networks())
    with torch.no_grad():
        captioner.decoder.output.bias[EOS] = 1
    return captioner, translator


@pytest.fixture
def pooling_system(system, monkeypatch):
    register()  # or a model that is first imported under these patches would keep them
    for module, name in [
        (captioner_module, "captioner_network"),
        (two_stages, "captioner_network"),
        (translator_module, "translator_network"),
    ]:
        build = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, build=build: pooling(build(*given)))
    return system


def test_both_stages_of_a_mixed_ensemble_score_as_teacher_forcing_does(pair):
    systems = [System(pair[1], pair[0]), System(*map(opinionated, networks()[::-1]))]
    features, lengths = photos(*[2, 5, 3, 4] * 3)
    decoded = decode(systems, features, lengths, Search(max_length=9))
    assert len({len(found.pivot) for found in decoded}) > 1, "rows must leave the batch at different steps"
    for found in decoded:
        pivot = as_batch([found.pivot], "cpu")
        for hypothesis in found.hypotheses:
            each = [
                system.writer.log_probabilities(*pivot, torch.tensor([hypothesis.tokens])).exp() for system in systems
            ]
            assert hypothesis.token_scores == pytest.approx((sum(each) / 2).log()[0].tolist(), abs=1e-4)


def test_search_and_sampling_follow_the_rows_that_stay(pair):
    reading = Reading(pair[0], *photos(*[2, 5, 3, 4] * 3))
    best = [found[0] for found in beam_search([reading], Search(max_length=9))]
    tokens, sizes = as_batch([hypothesis.tokens for hypothesis in best], "cpu")
    assert len(sizes.unique()) > 1
    expected = pair[0].log_probabilities(reading.source, reading.lengths, tokens).sum(dim=1) / sizes
    assert [hypothesis.score for hypothesis in best] == pytest.approx(expected.tolist(), abs=1e-4)
    assert_close(
        attention_weights(pair[0].follow(reading.source, reading.lengths, tokens)).sum(dim=2),
        torch.ones(tokens.shape).double(),
    )

    greedy, _ = as_batch(
        [found[0].tokens for found in beam_search([reading], Search(beam_size=1, max_length=9))], "cpu"
    )
    drawn, _ = sample_sentences([reading], torch.rand(12, 2, 9), among=1)
    assert drawn.tolist() == greedy.repeat_interleave(2, dim=0).tolist()


def test_the_gumbel_sample_has_the_gradient_of_dense_one_hot_words(pair):
    captioner, (features, lengths), limit = pair[0], photos(*[2, 5, 3, 4] * 3), 6
    noise, table = torch.rand(limit, 12, PIVOT_WORDS).double(), torch.randn(PIVOT_WORDS, 3).double()
    encoding = captioner.encoder(features, lengths)
    drawn = gumbel.sample(captioner.decoder, encoding, temperature=0.5, max_length=limit, noise=lambda *at: noise[at])
    assert len(drawn.lengths.unique()) > 2

    decoder, (values, padding, _) = captioner.decoder, captioner.encoder(features, lengths)
    words = F.one_hot(torch.full((12, 1), EOS), PIVOT_WORDS).double()
    for step in range(limit):
        looked, _ = decoder.look(values, padding, words @ decoder.embedding.weight)
        scores = (decoder.output(decoder.read_out(looked[:, -1])) + noise[step]).index_fill(
            1, torch.tensor([BOS, PAD]), -torch.inf
        )
        soft = (scores / 0.5).softmax(dim=1)
        words = torch.cat(
            [words, (F.one_hot(scores.argmax(dim=1), PIVOT_WORDS) + soft - soft.detach())[:, None]], dim=1
        )
    real = drawn.tokens[:, :limit] != PAD
    ours, plain = (
        embedded[:, : real.size(1)][real].sin().sum() for embedded in (drawn.embed(table), words[:, 1:] @ table)
    )
    assert_close(ours, plain)
    assert_close(gradients(ours, captioner), gradients(plain, captioner))


@pytest.mark.parametrize(
    ("arch", "flags"),
    [("pivot_captioner", "--caption-weight 0"), ("attention_captioner", "--criterion self_critical")],
)
def test_it_trains_under_the_joint_loss_and_on_its_own_samples(pooling_system, arch, flags):
    trained = pooling_system(arch, flags)
    before = trained.model.captioner.decoder.query.weight.clone()
    trained.update(trained.batches()[0])
    assert not torch.equal(trained.model.captioner.decoder.query.weight, before)


def test_fairseqs_generator_finds_what_our_search_finds(pooling_system):
    system = pooling_system("attention_translator")
    model, batch = opinionated(system.model).eval(), system.epoch(split="valid").first_batch
    generator = SequenceGenerator([model], system.task.target_dictionary, beam_size=3, max_len_b=6, unk_penalty=1e9)
    with torch.no_grad():
        model.network.decoder.output.bias[BOS] = -100  # fairseq would let it through
    ours = [found.hypotheses[0].tokens for found in model.decode(*tensors(batch)[:2], Search(max_length=6))]
    assert [best["tokens"].tolist() for best, *_ in generator.generate([model], batch)] == ours


def test_its_words_keep_their_weights_in_another_dictionary(pooling_system, tmp_path):
    old, new = pooling_system("attention_translator"), pooling_system("attention_translator", "--seed 2")
    words, backwards = old.task.data, new.task.data
    backwards.dictionaries = {"pivot": Dictionary(), "target": Dictionary()}
    for role, dictionary in backwards.dictionaries.items():
        for symbol in words.dictionaries[role].symbols[:UNK:-1]:
            dictionary.add_symbol(symbol)
    copy_weights(new.model, read_checkpoint(save_part(old, tmp_path / "old.pt")), backwards, words)
    by_word = ("encoder.embedding.weight", "words.read.weight", "words.write.weight", "words.write.bias")
    for name, weight in old.model.named_parameters():
        expected = torch.cat([weight[: UNK + 1], weight[UNK + 1 :].flip(0)]) if name.endswith(by_word) else weight
        assert torch.equal(new.model.get_parameter(name), expected), name
