"""A network is an encoder and any decoder. The builders below make those of the papers."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from fairseq_captrans.modules.attention import AdditiveAttention, DualAttention
from fairseq_captrans.modules.decoder import AttentionDecoder
from fairseq_captrans.modules.encoders import DualEncoder, RegionEncoder, SentenceEncoder
from fairseq_captrans.modules.loss import output_cross_entropy
from fairseq_captrans.modules.products import for_products
from fairseq_captrans.modules.protocol import Decoder, Steps, Trace
from fairseq_captrans.modules.symbols import PAD

NetworkInput = Tensor | tuple[Tensor, Tensor]  # a pair for a `DualEncoder`; lengths alike


class Network(nn.Module):
    """An encoder that reads words has their table as `embedding`, and also takes rows of it in place of tokens."""

    def __init__(self, encoder: nn.Module, decoder: Decoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self._kept_steps: dict[torch.dtype, Steps[Any]] | None = None

    @property
    def source_embedding(self) -> Any:
        """The `nn.Embedding` of the words that it reads, or None if it reads photos alone."""
        encoder = self.encoder.pivot if isinstance(self.encoder, DualEncoder) else self.encoder
        return getattr(encoder, "embedding", None)

    def freeze(self) -> None:
        """Promise that the weights and their device are final, so that searches may share their packed copies."""
        self._kept_steps = {}

    def steps_for_search(self) -> Steps[Any]:
        kept = {} if self._kept_steps is None else self._kept_steps
        precision = for_products(self.decoder.output.bias).dtype
        if precision not in kept:
            kept[precision] = self.decoder.steps()
        return kept[precision]

    def forward(self, source: NetworkInput, lengths: NetworkInput, previous_tokens: Tensor) -> Tensor:
        """The logits (B, T, V) of the word after each of `previous_tokens`."""
        features = self.decoder(self.encoder(source, lengths), previous_tokens).features()
        return self.decoder.output(self.decoder.read_out(features))

    def loss(
        self, source: NetworkInput, lengths: NetworkInput, target: Tensor, *, label_smoothing: float = 0.0
    ) -> Tensor:
        """Equations 6 and 12: the mean cross-entropy of the tokens of `target` (B, T), which is padded on the right."""
        return self.cross_entropy(self.follow(source, lengths, target), target, label_smoothing)

    def log_probabilities(
        self, source: NetworkInput, lengths: NetworkInput, sentences: Tensor, *, label_smoothing: float = 0.0
    ) -> Tensor:
        """Of each token of `sentences` (B * K, T), and 0 for padding. Each row of `source` is encoded once."""
        real = sentences != PAD
        logits = self.decoder.output(self.decoder.read_out(self.follow(source, lengths, sentences).features()[real]))
        losses = nn.functional.cross_entropy(
            logits.float(), sentences[real], reduction="none", label_smoothing=label_smoothing
        )
        return losses.new_zeros(sentences.shape).masked_scatter(real, -losses)

    def follow(self, source: NetworkInput, lengths: NetworkInput, target: Tensor) -> Trace:
        """Teacher forcing: what the columns of `target` are predicted from."""
        return self.decoder(self.encoder(source, lengths), shift_right(target))

    def cross_entropy(self, states: Trace, target: Tensor, label_smoothing: float) -> Tensor:
        target_tokens = target.flatten()
        real = (target_tokens != PAD).nonzero().squeeze(1)
        read_out = self.decoder.read_out(states.features().flatten(0, 1).index_select(0, real))
        return output_cross_entropy(read_out, self.decoder.output, target_tokens[real], label_smoothing)


def attention_weights(states: Trace) -> Tensor:
    """Where the decoder looked for each word, (B, T, S)."""
    return states.attention()


def shift_right(target: Tensor) -> Tensor:
    """The decoder's input for `target`. As everywhere in fairseq, a sentence starts with the token that ends it."""
    return torch.cat([last_tokens(target).unsqueeze(1), target[:, :-1]], dim=1)


def last_tokens(sentences: Tensor) -> Tensor:
    """(B,): end-of-sentence, or among several targets the token of each row's own."""
    return sentences.gather(1, (sentences != PAD).sum(dim=1, keepdim=True) - 1).squeeze(1)


def build_captioner(
    feature_width: int,
    vocabulary_size: int,
    width: int,
    *,
    dropout: float = 0.0,
    feature_dropout: float = 0.0,
    normalize_features: bool = False,
    one_vector: bool = False,
    **form: bool,
) -> Network:
    """Equations 6-11. Here and below, `form` is `query_new_state` and `tie_embeddings` of `AttentionDecoder`."""
    encoder = RegionEncoder(
        feature_width,
        width,
        dropout=dropout,
        feature_dropout=feature_dropout,
        normalize=normalize_features,
        one_vector=one_vector,
    )
    attention = AdditiveAttention(width, torch.relu_)
    return Network(encoder, AttentionDecoder(vocabulary_size, width, attention, dropout=dropout, **form))


def build_translator(
    source_vocabulary_size: int, vocabulary_size: int, width: int, *, dropout: float = 0.0, **form: bool
) -> Network:
    """Equations 12-17."""
    encoder = SentenceEncoder(source_vocabulary_size, width, dropout=dropout)
    attention = AdditiveAttention(width, torch.tanh_)
    return Network(encoder, AttentionDecoder(vocabulary_size, width, attention, dropout=dropout, **form))


def build_dual_reader(
    feature_width: int,
    source_vocabulary_size: int,
    vocabulary_size: int,
    width: int,
    *,
    dropout: float = 0.0,
    feature_dropout: float = 0.0,
    normalize_features: bool = False,
    **form: bool,
) -> Network:
    """Wu et al.'s dual attention: one decoder that reads both the photo and a pivot caption of it."""
    encoder = DualEncoder(
        RegionEncoder(
            feature_width, width, dropout=dropout, feature_dropout=feature_dropout, normalize=normalize_features
        ),
        SentenceEncoder(source_vocabulary_size, width, dropout=dropout),
    )
    return Network(encoder, AttentionDecoder(vocabulary_size, width, DualAttention(width), dropout=dropout, **form))


def build_autoencoder(vocabulary_size: int, width: int, *, dropout: float = 0.0, **form: bool) -> Network:
    """Gu et al.'s: a sentence to one vector and back, with one table of embeddings for both ways."""
    encoder = SentenceEncoder(vocabulary_size, width, dropout=dropout, one_vector=True)
    decoder = AttentionDecoder(vocabulary_size, width, AdditiveAttention(width, torch.tanh_), dropout=dropout, **form)
    encoder.embedding = decoder.embedding
    return Network(encoder, decoder)
