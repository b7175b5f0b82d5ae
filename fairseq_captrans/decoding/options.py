"""The options of decoding, as one object. Importing this does not load torch."""

from __future__ import annotations

import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from fairseq_captrans.support.errors import UserError

DEFAULT_MAX_LENGTH = 50

_LEAST = {
    "beam_size": 1,
    "max_length": 0,
    "no_repeat_ngram_size": 0,
    "pivots": 1,
    "sampling_topk": 1,
    "seed": 0,
    "diverse_beam_groups": 1,
    "diverse_beam_strength": 0,
    "diversity_rate": 0,
}
_NEEDS = dict.fromkeys(["sampling_topk", "sampling_topp", "seed"], "sampling")
_NEEDS["diverse_beam_strength"] = "diverse_beam_groups"
_RIVALS = [("sampling", "diverse_beam_groups", "diversity_rate"), ("sampling_topk", "sampling_topp")]
_FLAGS = {"beam_size": "beam", "max_length": "max_len_b"}  # the others have their options' names


@dataclass(frozen=True, kw_only=True)
class Search:
    """All that decides a caption, beside the model and the photo. None leaves an option to the model."""

    beam_size: int = 3
    max_length: int | None = None
    """In tokens, end-of-sentence not counted; `min_length` alike."""
    min_length: int = 1
    length_penalty: float | None = None
    """A hypothesis's score is its log-probability divided by its length to this power."""
    ban_repeats: bool | None = None
    """No phrase of three words comes twice, whatever its case, punctuation and subwords."""
    ban_unfinished: bool | None = None
    """No caption ends inside a word, or on one that hardly ever ended a sentence of the training data."""
    no_repeat_ngram_size: int = 0
    """As in fairseq: no run of this many tokens comes twice. 0 allows all."""
    pivots: int | None = None
    """For a model with a pivot: translate this many, and take the caption that agrees best with the others."""
    language: str | None = None
    """Of a model with several targets, the one to write. By default its first, or the one that it was loaded for."""

    # The rest concerns the caption alone, and not the pivot sentence that it translates.
    prefix: str = ""
    """Every caption begins with these words."""
    temperature: float = 1.0
    """Divides the logits. Above 1, unlikely words gain."""
    sampling: bool = False
    """Draw `beam_size` captions word by word, where the search would look for the likeliest ones."""
    sampling_topk: int | None = None
    """Draw each word among this many likeliest ones."""
    sampling_topp: float | None = None
    """Draw each word among the fewest whose probabilities add up to this."""
    seed: int = 1
    """Decides the draws, together with the photo."""
    diverse_beam_groups: int = 1
    """Divide the beam into groups, each of which avoids the words of the groups before it."""
    diverse_beam_strength: float = 0.5
    """What such a word costs."""
    diversity_rate: float = 0.0
    """A hypothesis's n-th best next word costs n times this, so that the beam keeps different beginnings."""

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise ValueError(f"`{name}` cannot be {value}. Give {least} or more.")
        if not 1e-6 <= self.temperature < math.inf:  # a lower one could make the logits overflow
            raise ValueError(f"`temperature` cannot be {self.temperature}. Give 0.000001 or more.")
        if self.sampling_topp is not None and not 0 < self.sampling_topp <= 1:
            raise ValueError(f"`sampling_topp` cannot be {self.sampling_topp}. Give a number above 0, and at most 1.")
        for name, needed in _NEEDS.items():
            if self._chose(name) and not self._chose(needed):
                raise ValueError(f"`{name}` needs `{needed}`. Give both, or neither.")
        for rivals in _RIVALS:
            if len(chosen := list(filter(self._chose, rivals))) > 1:
                raise ValueError(f"`{chosen[0]}` and `{chosen[1]}` exclude each other. Give one of them.")
        if self.beam_size % (groups := self.diverse_beam_groups):
            problem = f"a beam of {self.beam_size} cannot be divided into {groups} groups"
            raise ValueError(f"{problem}. Make `beam_size` a multiple of `diverse_beam_groups`.")

    def _chose(self, name: str) -> bool:
        return getattr(self, name) != getattr(Search, name)

    @property
    def for_pivot(self) -> Search:
        """The plain beam search, with the same limits and bans."""
        return Search(
            beam_size=self.beam_size,
            max_length=self.max_length,
            min_length=self.min_length,
            length_penalty=self.length_penalty,
            ban_repeats=self.ban_repeats,
            ban_unfinished=self.ban_unfinished,
            no_repeat_ngram_size=self.no_repeat_ngram_size,
        )

    @property
    def has_bans(self) -> bool:
        return bool(self.ban_repeats or self.ban_unfinished or self.no_repeat_ngram_size)

    @property
    def longest(self) -> int:
        return DEFAULT_MAX_LENGTH if self.max_length is None else self.max_length

    @property
    def key(self) -> str:
        """For caches, such as "3" or "5 min_length=4". Defaults are left out, so a new option changes no key."""
        options = asdict(self)
        beam_size = options.pop("beam_size")
        chosen = (f"{name}={value!r}" for name, value in options.items() if self._chose(name))
        return " ".join([str(beam_size), *chosen])

    def with_beam(self, beam_size: int | None) -> Search:
        """For the functions that also take a beam size alone."""
        return self if beam_size is None else replace(self, beam_size=beam_size)

    def with_defaults(self, **defaults: Any) -> Search:
        """`defaults` fill the options that are still open."""
        return replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})


DEFAULT_SEARCH = Search()


def search_from_flags(**options: Any) -> Search:
    """For a command line: a mistake is the user's, and is told in the names of the flags."""
    try:
        return Search(**options)
    except ValueError as error:
        text = re.sub(r"`(\w+)`", lambda name: f"--{_FLAGS.get(name[1], name[1]).replace('_', '-')}", str(error))
        problem, _, remedy = text.partition(". ")
        raise UserError(problem, remedy) from None
