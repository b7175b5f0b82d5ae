import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from benchmarks import plain
from fairseq_captrans.modules.encoders import Encoding
from fairseq_captrans.modules.network import shift_right
from fairseq_captrans.modules.symbols import PAD
from tests.helpers import PIVOT_WORDS, TARGET_WORDS, gradients, networks, photos, sentences

both_forms = pytest.mark.parametrize("modern", [False, True], ids=["paper", "default"])


@both_forms
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_captioner_equals_the_plain_equations(modern, smoothing):
    captioner, _ = networks(modern=modern)
    batch = *photos(4, 2, 5), sentences(PIVOT_WORDS, 3, 6, 1)[0]
    fast, slow = captioner.loss(*batch, label_smoothing=smoothing), plain.caption_loss(captioner, *batch, smoothing)
    assert_close(fast, slow)
    assert_close(gradients(0.8 * fast, captioner), gradients(0.8 * slow, captioner))


@both_forms
def test_translator_equals_the_plain_equations(modern):
    _, translator = networks(modern=modern)
    batch = *sentences(PIVOT_WORDS, 2, 7, 1, 4, 4), sentences(TARGET_WORDS, 3, 6, 2, 1, 5)[0]
    fast, slow = translator.loss(*batch), plain.translation_loss(translator, *batch)
    assert_close(fast, slow)
    assert_close(gradients(fast, translator), gradients(slow, translator))


def test_loss_is_the_cross_entropy_of_the_logits():
    captioner, _ = networks()
    features, lengths = photos(3, 3)
    target, _ = sentences(PIVOT_WORDS, 2, 5)
    logits = captioner(features, lengths, shift_right(target))
    assert_close(captioner.loss(features, lengths, target), F.cross_entropy(logits.mT, target, ignore_index=PAD))


@both_forms
def test_a_photo_with_fewer_regions_gives_the_same_alone_as_in_a_batch(modern):
    captioner, _ = networks(modern=modern)
    features, lengths = photos(2, 6)
    previous = shift_right(sentences(PIVOT_WORDS, 4, 4)[0])
    assert_close(captioner(features, lengths, previous)[:1], captioner(features[:1, :2], lengths[:1], previous[:1]))


def test_the_gru_reads_no_padding_and_ends_at_each_sentences_own_last_word():
    _, translator = networks()
    tokens, lengths = sentences(PIVOT_WORDS, 3, 8)
    encoding = translator.encoder(tokens, lengths)
    alone, _ = translator.encoder.gru(translator.encoder.embedding(tokens[:1, :3]) * 8**0.5)
    assert_close(encoding.values[:1, :3], alone[..., :8] + alone[..., 8:])
    assert_close(encoding.summary[0], alone[0, -1, :8] + alone[0, 0, 8:])


def test_the_translators_attention_can_focus_on_one_word():
    """Scores within [-1, 1], as equation 15 prints them, would give one word of 20 a weight of 0.28 at most."""
    attention = networks()[1].decoder.attention
    values = -torch.ones(1, 20, 8, dtype=torch.float64)
    values[0, 7] = 1
    with torch.no_grad():
        attention.key.weight.fill_(1)
        attention.score.weight.fill_(1)
    memory = attention.remember(Encoding(values, torch.zeros(1, 20, dtype=torch.bool), values[:, 0]))
    _, weights = attention(torch.zeros(1, 8, dtype=torch.float64), memory)
    assert weights[0, 7] > 0.99


@pytest.mark.parametrize("part", [0, 1], ids=["captioner", "translator"])
def test_bf16_gives_nearly_the_gradients_of_fp32(part):
    network = networks(modern=True, dtype=torch.float32)[part]
    source = sentences(PIVOT_WORDS, 3, 5) if part else photos(4, 4)
    target, _ = sentences(PIVOT_WORDS, 6, 4)
    exact = gradients(network.loss(*source, target), network)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = network.loss(*source, target)
    rough = gradients(loss, network)
    assert loss.dtype == torch.float32
    assert F.cosine_similarity(*(torch.cat([g.flatten() for g in gs.values()]) for gs in (exact, rough)), dim=0) > 0.995
