"""The choice between a recurrent network and a Transformer, which the captioner and the translator each have."""

from dataclasses import replace
from typing import Any

from fairseq.dataclass import ChoiceEnum

from fairseq_captrans.modules.transformer import Stack
from fairseq_captrans.support.errors import UserError

NetworkKind: Any = ChoiceEnum(["recurrent", "transformer"])


def is_transformer(cfg: Any, part: str) -> bool:
    return str(getattr(cfg, f"{part}_network", None)) == "transformer"


def transformer_stacks(cfg: Any, part: str) -> tuple[Stack, Stack]:
    """The encoder and the decoder that the options of `part` describe."""

    def count(name: str, least: int) -> int:
        if (value := getattr(cfg, f"{part}_{name}")) < least:
            raise UserError(f"--{part}-{name.replace('_', '-')} cannot be {value}", f"Give {least} or more.")
        return value

    width, heads = count("dim", 4), count("heads", 1)
    if width % heads:
        remedy = f"Give --{part}-dim a multiple of --{part}-heads."
        raise UserError(f"a width of {width} cannot be divided among {heads} heads", remedy)
    decoder = Stack(
        width=width,
        layers=count("layers", 1),
        heads=heads,
        inner_width=count("ffn_dim", 0) or 4 * width,
        dropout=getattr(cfg, f"{part}_dropout"),
    )
    return replace(decoder, layers=count("encoder_layers", 0)), decoder
