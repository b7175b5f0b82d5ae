"""An architecture and a criterion of one's own. Importing anything from fairseq_captrans registers its task too."""

from dataclasses import dataclass
from typing import Any

from fairseq.criterions import register_criterion
from fairseq.data import Dictionary
from fairseq.models import register_model
from torch import Tensor, nn

from fairseq_captrans.criterions.base import LossesConfig, WeightedLosses
from fairseq_captrans.data.examples import Batch, tensors
from fairseq_captrans.models.base import option
from fairseq_captrans.models.captioner import AttentionCaptioner, CaptionerConfig
from fairseq_captrans.modules.encoders import Encoding
from fairseq_captrans.modules.network import attention_weights
from fairseq_captrans.modules.symbols import PAD


class RegionsInContext(nn.Module):
    """The usual encoder, then one layer in which the regions attend to each other."""

    def __init__(self, regions: nn.Module, width: int, heads: int) -> None:
        super().__init__()
        self.regions = regions
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoding:
        values, padding, summary = self.regions(features, lengths)
        context, _ = self.attention(values, values, values, key_padding_mask=padding, need_weights=False)
        return Encoding(values + context, padding, summary)


@dataclass
class ContextConfig(CaptionerConfig):
    context_heads: int = option(4, "heads of the attention among regions")


@register_model("context_captioner", dataclass=ContextConfig)
class ContextCaptioner(AttentionCaptioner):
    def __init__(self, cfg: ContextConfig, dictionary: Dictionary) -> None:
        super().__init__(cfg, dictionary)
        self.captioner.encoder = RegionsInContext(self.captioner.encoder, cfg.captioner_dim, cfg.context_heads)


@dataclass
class CoverageConfig(LossesConfig):
    coverage_weight: float = option(0.1, "weight of the penalty on regions that the caption neglects or dwells on")


@register_criterion("coverage", dataclass=CoverageConfig)
class CoverageCriterion(WeightedLosses):
    """After Xu et al. (2015): over a whole caption, each region should get about one word's attention."""

    def losses(self, model: Any, sample: Batch) -> dict[str, Tensor]:
        features, lengths, target = tensors(sample)
        states = model.network.follow(features, lengths, target)
        received = (attention_weights(states) * (target != PAD).unsqueeze(2)).sum(dim=1)  # (B, R)
        return {
            "target": model.network.cross_entropy(states, target, self.cfg.label_smoothing),
            "coverage": (1 - received[received > 0]).square().mean(),
        }
