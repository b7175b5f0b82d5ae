"""The user's own fairseq flags, which replace a preset's options, and reach only the stages that they concern."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from fairseq_captrans.recipes.options import Options
from fairseq_captrans.support.errors import UserError

Holdings = Mapping[str, Collection[str]]  # what each stage holds, by its name

REMOVE = "without"
EVERY_STAGE = "all"

# What a stage must hold for a flag to concern it, by the flag's beginning. The first match counts.
_CONCERNS = {
    ("autoencoder-weight", "pivot-tie-", "target-tie-"): "ties",
    ("captioner-", "normalize-features"): "captioner",
    ("translator-", "max-translation-pairs", "triplet-repeats"): "translator",
    ("autoencoder-",): "autoencoder",
    ("teacher-",): "teacher",
    ("reward-", "likelihood-weight"): "reward",
    ("pivots",): "pivot",
    ("dual-",): "dual",
    ("cycle-",): "cycle",
    ("joint-", "gumbel-"): "joint",
    ("marginal-",): "marginal",
    ("caption-weight", "translation-weight", "triplet-share"): "several losses",
}


class UserFlags:
    """The words after `captrans train ... --`. Those that follow a word `STAGE:` are for that stage alone.

    `all:` ends that, and `--without NAME...` takes a preset's flags away.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._given: list[tuple[str, str, list[str]]] = []  # the stage, the flag, and its values
        self._removed: set[str] = set()
        stage, values = EVERY_STAGE, None
        for word in words:
            if re.fullmatch(r"[a-z][a-z-]*:", word):
                stage, values = word[:-1], None
            elif found := re.fullmatch(r"--([^=]+)(?:=(.*))?|-(a)", word, re.DOTALL):
                values = [] if found[2] is None else [found[2]]
                self._given.append((stage, found[1] or "arch", values))
            elif values is None:
                raise UserError(f"{word!r} follows no flag", "After --, give fairseq's flags, such as --lr 1e-3.")
            else:
                values.append(word)

    def apply(self, options: Options, stage: str, holds: Collection[str]) -> Options:
        """`options`, as the user wants them in a stage that holds these things."""
        for scope, flag, values in sorted(self._given, key=lambda given: given[0] != EVERY_STAGE):
            if scope != stage and (scope != EVERY_STAGE or not _concerns(flag, holds)):
                continue
            if flag == REMOVE:
                self._removed |= options.flags().keys() & values
                options = options.without(values)
            else:
                options |= Options.of_flag(flag, values)
        return options

    def asks_for_transformer(self, part: str) -> bool:
        """In whichever stage: the later ones take a part's network from its checkpoint."""
        kinds = [values for _, flag, values in self._given if flag == f"{part}-network"]
        return kinds[-1:] == [["transformer"]]

    def named(self) -> set[str]:
        """The flags that are given or taken away, in any stage."""
        return {name for _, flag, values in self._given for name in _names(flag, values)}

    def gives_translator(self) -> bool:
        """A finished one, for every stage. Given to `translator:` alone, it is only that stage's start."""
        return any(given[:2] == (EVERY_STAGE, "translator-checkpoint") for given in self._given)

    def check_used(self, stages: Holdings) -> None:
        """A flag that reached no stage would leave the user believing in a setting that never applied."""
        for scope, flag, _ in self._given:
            if _reaches(scope, flag, stages):
                continue
            if scope != EVERY_STAGE:
                raise UserError(f"there is no stage {scope!r} here", f"The stages are: {', '.join(stages)}.")
            raise UserError(
                f"--{flag} concerns none of the stages {', '.join(stages)}", "Leave it out, or choose another --method."
            )

    def check_removed(self) -> None:
        """After `apply` has seen every stage."""
        for name in (name for _, flag, names in self._given if flag == REMOVE for name in names):
            if name not in self._removed:
                raise UserError(
                    f"--{REMOVE} {name}: no stage has such a flag", "`--dry-run` shows those that they have."
                )

    def for_every_stage(self) -> set[str]:
        """The flags that are given or taken away without naming a stage."""
        return {name for scope, flag, values in self._given if scope == EVERY_STAGE for name in _names(flag, values)}

    def words_for(self, stages: Holdings, *, but: Collection[str] = ()) -> list[str]:
        """Only the flags that reach one of `stages`, as words that any others may follow."""
        words, stage = [], EVERY_STAGE
        for scope, flag, values in self._given:
            if names := [name for name in _names(flag, values) if name not in but and _reaches(scope, name, stages)]:
                words += [f"{scope}:"] * (scope != stage) + [f"--{flag}", *(names if flag == REMOVE else values)]
                stage = scope
        return words + [f"{EVERY_STAGE}:"] * (stage != EVERY_STAGE)


def _names(flag: str, values: list[str]) -> list[str]:
    """The flag itself, or those that it takes away."""
    return values if flag == REMOVE else [flag]


def _reaches(scope: str, flag: str, stages: Holdings) -> bool:
    return any(_concerns(flag, holds) for holds in stages.values()) if scope == EVERY_STAGE else scope in stages


def _concerns(flag: str, holds: Collection[str]) -> bool:
    if flag == "criterion":  # these stages' criterions are their whole purpose
        return "reward" not in holds and "marginal" not in holds
    if flag.startswith("joint-") and "marginal" in holds:  # it is a joint loss too, but has no Gumbel sample
        return True
    return next((needed in holds for beginnings, needed in _CONCERNS.items() if flag.startswith(beginnings)), True)
