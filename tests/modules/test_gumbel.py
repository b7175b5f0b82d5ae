import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import plain
from fairseq_captrans.modules import gumbel
from fairseq_captrans.modules.symbols import BOS, EOS, PAD
from tests.helpers import PIVOT_WORDS, TARGET_WORDS, gradients, networks, photos, sentences

LIMIT = 6


def noise_ending_at(*ends):
    """Fixed noise, under which row i says ends[i] words and then stops."""
    table = gumbel.gumbel_noise(PIVOT_WORDS)(0, torch.arange(LIMIT * len(ends))).view(LIMIT, len(ends), -1).double()
    steps = torch.arange(LIMIT)[:, None]
    # Only just the largest, so that the soft sample at the end still has a gradient worth comparing.
    table[:, :, EOS] = torch.where(steps == torch.tensor(ends), table.max(dim=2).values + 2, -30)
    return lambda step, rows: table[step, rows]


def draw(captioner, count, noise, max_length=LIMIT):
    encoding = captioner.encoder(*photos(*[3] * count))
    return gumbel.sample(captioner.decoder, encoding, temperature=0.5, max_length=max_length, noise=noise)


@pytest.mark.parametrize("modern", [False, True], ids=["paper", "default"])
@pytest.mark.parametrize("ends", [(0, 3, 99, 1, 3, 5, 4, 4), (2, 1, 2, 2, 2, 2, 2, 3)], ids=["to the limit", "early"])
def test_joint_loss_and_gradients_equal_the_dense_form(modern, ends):
    parts = networks(modern=modern)
    batch = *photos(4, 2, 5, 3, 3, 1, 5, 4), sentences(TARGET_WORDS, 3, 6, 1, 4, 4, 2, 5, 3)[0]
    options = {"temperature": 0.5, "max_length": LIMIT, "noise": noise_ending_at(*ends)}
    fast, dense = gumbel.joint_loss(*parts, *batch, **options), plain.joint_loss(*parts, *batch, **options)
    assert_close(fast, dense)
    found = gradients(fast, *parts)
    assert_close(found, gradients(dense, *parts), atol=1e-12, rtol=1e-8)
    assert all(gradient.abs().sum() > 1e-9 for gradient in found.values())


def test_a_sample_looks_like_a_gold_sentence_also_when_empty_or_cut_off():
    sample = draw(networks()[0], 3, noise_ending_at(2, 0, 99))
    assert sample.lengths.tolist() == [3, 1, LIMIT + 1]
    for tokens, length in zip(sample.tokens.tolist(), sample.lengths.tolist(), strict=True):
        assert min(tokens[: length - 1], default=EOS + 1) > EOS
        assert tokens[length - 1 :] == [EOS] + [PAD] * (LIMIT + 1 - length)


def test_the_translator_reads_exactly_the_hard_sample():
    captioner, translator = networks()
    sample = draw(captioner, 3, noise_ending_at(2, 0, 4))
    assert torch.equal(sample.embed(translator.encoder.embedding.weight), translator.encoder.embedding(sample.tokens))


def test_padding_and_begin_of_sentence_are_never_drawn():
    captioner, _ = networks()
    with torch.no_grad():
        captioner.decoder.output.bias[[BOS, PAD]] = 50
    sample = draw(captioner, 50, gumbel.gumbel_noise(PIVOT_WORDS))
    assert sample.tokens[torch.arange(sample.tokens.size(1)) < sample.lengths[:, None]].min() == EOS
    assert sample.soft[:, [BOS, PAD]].max() == 0


def test_words_are_drawn_as_often_as_the_captioner_expects_them():
    captioner, _ = networks()
    wanted = torch.tensor([0, 0, 0.05, 0.05, 0.5, 0.2, 0.1, 0.04, 0.03, 0.02, 0.01], dtype=torch.float64)
    with torch.no_grad():
        captioner.decoder.output.weight.zero_()
        captioner.decoder.output.bias.copy_(wanted.clamp(min=1e-9).log())
        first_words = draw(captioner, 20_000, gumbel.gumbel_noise(PIVOT_WORDS), max_length=1).tokens[:, 0]
    assert_close(first_words.bincount(minlength=PIVOT_WORDS).double() / 20_000, wanted, atol=0.012, rtol=0)


@pytest.mark.parametrize("extreme", [0.0, 1.0])
def test_noise_is_finite_at_the_ends_of_the_uniform_range(monkeypatch, extreme):
    monkeypatch.setattr(torch, "rand", lambda *shape, **options: torch.full(shape, extreme, **options))
    assert gumbel.gumbel_noise(4)(0, torch.arange(2)).isfinite().all()


def test_the_joint_loss_runs_in_bf16():
    parts = networks(modern=True, dtype=torch.float32)
    batch = *photos(3, 3), sentences(TARGET_WORDS, 3, 4)[0]
    noise = noise_ending_at(2, 4)
    options = {"temperature": 0.5, "max_length": LIMIT, "noise": lambda *place: noise(*place).float()}
    with torch.autocast("cpu", dtype=torch.bfloat16):
        rough = gumbel.joint_loss(*parts, *batch, **options)
    assert_close(rough, gumbel.joint_loss(*parts, *batch, **options), atol=0.02, rtol=0)
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients(rough, *parts).values())


class HostReads(TorchDispatchMode):
    """Counts the operations whose result the host must wait for."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        by_mask = name.startswith("index") and isinstance(args[1], list | tuple)
        by_mask = by_mask and any(index is not None and index.dtype == torch.bool for index in args[1])
        self.count += by_mask or name in ("_local_scalar_dense", "nonzero", "masked_select", "equal")
        return operation(*args, **(kwargs or {}))


def test_no_decoder_step_of_training_makes_the_host_wait(monkeypatch):
    monkeypatch.setitem(gumbel.STEPS_BETWEEN_LOOKS, "cpu", gumbel.STEPS_BETWEEN_LOOKS["cuda"])
    captioner, _ = networks()
    with torch.no_grad():
        captioner.decoder.output.bias[EOS] = -50

    def reads(steps):
        features, target = photos(3, 3), sentences(PIVOT_WORDS, steps, steps)[0]
        with HostReads() as forced:
            captioner.loss(*features, target).backward()
        with HostReads() as sampled:
            draw(captioner, 2, gumbel.gumbel_noise(PIVOT_WORDS), steps).soft.square().sum().backward()
        return forced.count, sampled.count

    (forced, sampled), (forced_longer, sampled_longer) = reads(8), reads(40)
    assert forced_longer == forced
    assert sampled_longer - sampled == 32 // gumbel.STEPS_BETWEEN_LOOKS["cuda"]


def test_looking_seldom_for_finished_samples_changes_nothing(monkeypatch):
    parts = networks()
    batch = *photos(4, 2, 5), sentences(TARGET_WORDS, 3, 6, 1)[0]
    options = {"temperature": 0.5, "max_length": LIMIT, "noise": noise_ending_at(1, 0, 2)}
    often = gradients(gumbel.joint_loss(*parts, *batch, **options), *parts)
    monkeypatch.setitem(gumbel.STEPS_BETWEEN_LOOKS, "cpu", 4)
    assert_close(gradients(gumbel.joint_loss(*parts, *batch, **options), *parts), often)
