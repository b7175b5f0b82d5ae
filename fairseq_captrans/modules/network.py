"""An encoder and the decoder, put together as a captioner or as a translator."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from fairseq_captrans.modules.decoder import AttentionDecoder, FreeStepper
from fairseq_captrans.modules.encoders import RegionEncoder, SentenceEncoder
from fairseq_captrans.modules.loss import output_cross_entropy
from fairseq_captrans.modules.products import for_products
from fairseq_captrans.modules.symbols import EOS, PAD


class Network(nn.Module):
    def __init__(self, encoder: RegionEncoder | SentenceEncoder, decoder: AttentionDecoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self._kept_steppers: dict[torch.dtype, FreeStepper] | None = None

    def freeze(self) -> None:
        """Promise that the weights and their device are final, so that searches may share their packed copies."""
        self._kept_steppers = {}

    def stepper_for_search(self) -> FreeStepper:
        kept = {} if self._kept_steppers is None else self._kept_steppers
        precision = for_products(self.decoder.output.bias).dtype
        if precision not in kept:
            kept[precision] = FreeStepper(self.decoder)
        return kept[precision]

    def forward(self, source: Tensor, lengths: Tensor, previous_tokens: Tensor) -> Tensor:
        """The logits (B, T, V) of the word after each of `previous_tokens`."""
        features = self.decoder(self.encoder(source, lengths), previous_tokens)
        return self.decoder.output(self.decoder.read_out(features))

    def loss(self, source: Tensor, lengths: Tensor, target: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
        """Equations 6 and 12: the mean cross-entropy of the tokens of `target` (B, T), which is padded on the right."""
        target_tokens = target.flatten()
        real = (target_tokens != PAD).nonzero().squeeze(1)
        features = self.decoder(self.encoder(source, lengths), shift_right(target)).flatten(0, 1)
        read_out = self.decoder.read_out(features.index_select(0, real))
        return output_cross_entropy(read_out, self.decoder.output, target_tokens[real], label_smoothing)


def shift_right(target: Tensor) -> Tensor:
    """The decoder's input for `target`. As everywhere in fairseq, it starts with end-of-sentence."""
    return torch.cat([torch.full_like(target[:, :1], EOS), target[:, :-1]], dim=1)


def build_captioner(
    feature_width: int,
    vocabulary_size: int,
    width: int,
    *,
    dropout: float = 0.0,
    feature_dropout: float = 0.0,
    normalize_features: bool = False,
    query_new_state: bool = False,
    tie_embeddings: bool = False,
) -> Network:
    """Equations 6-11."""
    encoder = RegionEncoder(
        feature_width, width, dropout=dropout, feature_dropout=feature_dropout, normalize=normalize_features
    )
    decoder = AttentionDecoder(
        vocabulary_size,
        width,
        activation_=torch.relu_,
        dropout=dropout,
        query_new_state=query_new_state,
        tie_embeddings=tie_embeddings,
    )
    return Network(encoder, decoder)


def build_translator(
    source_vocabulary_size: int,
    vocabulary_size: int,
    width: int,
    *,
    dropout: float = 0.0,
    query_new_state: bool = False,
    tie_embeddings: bool = False,
) -> Network:
    """Equations 12-17."""
    encoder = SentenceEncoder(source_vocabulary_size, width, dropout=dropout)
    decoder = AttentionDecoder(
        vocabulary_size,
        width,
        activation_=torch.tanh_,
        dropout=dropout,
        query_new_state=query_new_state,
        tie_embeddings=tie_embeddings,
    )
    return Network(encoder, decoder)
