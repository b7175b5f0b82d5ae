"""What the architectures have in common.

fairseq reads a configuration's annotations as types, so no module that defines one may postpone them.
"""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel
from torch import Tensor

from fairseq_captrans.data.streams import Stream
from fairseq_captrans.decoding.bans import Vocabulary
from fairseq_captrans.decoding.consensus import decode_by_consensus
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.decoding.pivot import Decoded, System, decode
from fairseq_captrans.modules.network import Network
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.hardware import autocast

FORMAT_VERSION = 1


def option(default: Any, help: str) -> Any:
    """A field of a fairseq configuration, which becomes a flag."""
    return field(default=default, metadata={"help": help})


@dataclass
class ModelConfig(FairseqDataclass):
    format_version: int = option(FORMAT_VERSION, "of the checkpoint; not to be set by hand")
    max_caption_tokens: int = option(0, "limit of sampling and search (default: 50, or the longest training caption)")
    ban_repeats: bool = option(False, "by default, this model's search repeats no phrase of three words")
    ban_unfinished: bool = option(False, "by default, it ends no caption on a word that hardly ever ends one")
    length_penalty: float = option(1.0, "its default for --lenpen; more makes captions longer")
    non_final_pivot_words: str = option("", "the pivot's words that cannot end a caption; taken from the data")
    non_final_target_words: str = option("", "the target's words that cannot end a caption; taken from the data")
    pivot_letters: str = option("", "the data's signs that are letters in the pivot; not to be set by hand")
    target_letters: str = option("", "the data's signs that are letters in the target; not to be set by hand")


class CaptransModel(BaseFairseqModel):
    """Reads `src_tokens`, which for a photo are its features, and writes a sentence."""

    parts: ClassVar[tuple[str, ...]] = ()
    """The networks that may start from checkpoints of their own."""
    auxiliary_streams: ClassVar[dict[str, Stream]] = {}
    """A training batch holds one batch of each of these too, under its name."""

    def __init__(self, cfg: Any, dictionaries: dict[str, Dictionary]) -> None:
        """`dictionaries` are those that the model uses, by role. Weights trained with others are refused."""
        super().__init__()
        check_version(cfg.format_version)
        self.cfg = cfg
        self.vocabularies = {
            role: Vocabulary(
                dictionary.symbols, getattr(cfg, f"non_final_{role}_words").split(), getattr(cfg, f"{role}_letters")
            )
            for role, dictionary in dictionaries.items()
        }
        for role, dictionary in dictionaries.items():
            self.register_buffer(f"{role}_dictionary_id", dictionary_id(dictionary))

    @classmethod
    def stream(cls, cfg: Any) -> Stream:
        """The kind of example that a model with this configuration is scored on."""
        raise NotImplementedError

    @classmethod
    def training_streams(cls, cfg: Any) -> tuple[Stream, ...]:
        """An epoch is one pass over the first of these that the data has."""
        return (cls.stream(cfg),)

    @property
    def network(self) -> Network:
        """The network that writes the output."""
        raise NotImplementedError

    @property
    def systems(self) -> list[System]:
        """What decodes; more than one in an ensemble."""
        return [System(self.network, vocabulary=self.vocabularies[self.stream(self.cfg).writes])]

    @property
    def pivots(self) -> int:
        """How many pivot sentences of a photo are tried."""
        return getattr(self.cfg, "pivots", 1)

    def forward(self, *args: Any, through: Callable[[Any], Any] | None = None, **net_input: Any) -> Any:
        """The logits, as fairseq's criterions and scorer expect them; or else `through(self)`.

        torch's DistributedDataParallel only follows what happens inside one call of `forward`, so a criterion with
        several losses computes them in `through`.
        """
        return through(self) if through else (self.logits(*args, **net_input), None)

    def logits(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> Tensor:
        return self.network(src_tokens, src_lengths, prev_output_tokens)

    def loss(self, source: Tensor, lengths: Tensor, target: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
        return self.network.loss(source, lengths, target, label_smoothing=label_smoothing)

    def autocast(self, precision: str) -> AbstractContextManager[Any]:
        """Where fairseq's `--fp16` has halved the weights, that is the precision: bf16 does not mix with it."""
        weight = next(self.parameters())
        return (
            nullcontext() if weight.dtype == torch.float16 else autocast(weight.device, self.own_precision(precision))
        )

    def own_precision(self, precision: str) -> str:
        """Unless told otherwise, a stock translator decodes in fp32: bf16 would turn some of its close choices."""
        if precision != "auto":
            return precision
        models = (module for module in self.modules() if isinstance(module, CaptransModel) and not module.training)
        return "fp32" if any(getattr(model.cfg, "translator_stock", "") for model in models) else precision

    def own_search(self, search: Search) -> Search:
        """`search`, with this model's defaults for what it leaves open."""
        return search.with_defaults(
            max_length=self.cfg.max_caption_tokens or None,
            length_penalty=self.cfg.length_penalty,
            ban_repeats=self.cfg.ban_repeats,
            ban_unfinished=self.cfg.ban_unfinished,
        )

    def decode(self, source: Tensor, lengths: Tensor, search: Search, prefixes: Tensor | None = None) -> list[Decoded]:
        """`prefixes` (B, _) are the tokens that each row's output begins with. They stand for `search.prefix`."""
        if search.ban_unfinished and not any(_knows_endings(system) for system in self.systems):
            remedy = "Leave --ban-unfinished out, or train again: a model learns them from its data."
            raise UserError("this model does not know which words cannot end a caption", remedy)
        search, pivots = self.own_search(search), search.pivots or self.pivots
        if pivots == 1:
            return decode(self.systems, source, lengths, search, prefixes)
        if not any(system.captioner for system in self.systems):
            raise no_pivot()
        return decode_by_consensus(self.systems, source, lengths, search, pivots, prefixes)

    def freeze(self) -> None:
        self.eval()
        for module in self.modules():
            if isinstance(module, Network):
                module.freeze()

    def prepare_for_inference_(self, cfg: Any) -> None:
        super().prepare_for_inference_(cfg)
        self.freeze()

    def get_normalized_probs(self, net_output: tuple[Tensor, Any], log_probs: bool, sample: Any = None) -> Tensor:
        logits = net_output[0].float()
        return logits.log_softmax(dim=-1) if log_probs else logits.softmax(dim=-1)

    def upgrade_state_dict_named(self, state_dict: dict[str, Tensor], name: str) -> None:
        """fairseq calls this before it loads weights, whichever command or flag asked for them."""
        for role in self.vocabularies:
            key = f"{role}_dictionary_id"
            stored = state_dict.get(f"{name}.{key}" if name else key)  # a member of an ensemble has a name
            check_dictionary(stored, role, self.get_buffer(key))
        super().upgrade_state_dict_named(state_dict, name)


def _knows_endings(system: System) -> bool:
    return bool(system.vocabulary and system.vocabulary.non_final_words)


def no_pivot() -> UserError:
    return UserError("this model writes no pivot sentence", "Leave --pivots out, or use a model such as `pipeline`.")


class OtherDictionary(UserError):
    """The weights do not fit the dictionary of `role`."""

    role: str


def check_task(task: Any) -> None:
    """For a model that reads photos. fairseq's commands take `translation` when they are given no task."""
    if _is_stock(task):
        raise UserError("this model reads photos, and fairseq's task gives none", "Add --task triplet_pair_caption.")


def check_task_knows_the_targets(task: Any) -> None:
    """fairseq's own would neither begin nor end a sentence with its language's token."""
    if not _is_stock(task):
        return
    data = Path(task.cfg.data)
    try:
        others = read_manifest(data).other_targets
    except UserError:  # any other data-bin
        return
    if others:
        problem = "this data has several targets, which fairseq's task cannot tell apart"
        raise UserError(problem, "Give --task triplet_pair_caption.", data)


def _is_stock(task: Any) -> bool:
    return type(task).__module__ == "fairseq.tasks.translation"


def check_version(version: int, path: Path | None = None) -> None:
    if version > FORMAT_VERSION:
        raise UserError("a newer release wrote this checkpoint", "Upgrade fairseq-captrans.", path)


def check_dictionary(stored: Tensor | None, role: str, wanted: Tensor, path: Path | None = None) -> None:
    if stored is not None and int(stored) != int(wanted):
        problem = f"this checkpoint was trained with another {role} dictionary than the data's"
        remedy = "Use the prepared data that it was trained on, or train it again on this data."
        error = OtherDictionary(problem, remedy, path)
        error.role = role
        raise error


def dictionary_id(dictionary: Dictionary) -> Tensor:
    """A hash of the words and their order. It has 48 bits, so that averaging checkpoints leaves it as it is."""
    digest = hashlib.sha256("\n".join(dictionary.symbols).encode()).digest()
    return torch.tensor(int.from_bytes(digest[:6]))
