"""Telling which translation pairs are not translations."""

from __future__ import annotations

import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

# A script that makes up this much of a language's sample is one of its own.
OWN_SCRIPT_SHARE = 0.1
# Once the languages' usual ratio is allowed for, one side may be this many times longer, plus these characters.
LONGEST_RATIO, LENGTH_SLACK = 2.5, 15
_WRONG_SCRIPT = "in the wrong script"
_WRITTEN_TOGETHER = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK", "IDEOGRAPHIC": "CJK"}


@dataclass(frozen=True)
class PairFilter:
    """It knows nothing of any language but what samples of the user's own text show."""

    scripts: tuple[frozenset[str], ...]  # of each side
    usual_ratio: float  # characters of the second side to one of the first

    @classmethod
    def learn(cls, pairs: Sequence[Sequence[str]], captions: Sequence[Sequence[str]]) -> PairFilter:
        """From some of a corpus's pairs, and some captions of each side where there are any, as plain words."""
        scripts = tuple(_own_scripts(own or [pair[side] for pair in pairs]) for side, own in enumerate(captions))
        ratios = [len(second) / len(first) for first, second in pairs if first and second and first != second]
        return cls(scripts, statistics.median(ratios or [1]))

    def fault(self, first: str, second: str) -> str | None:
        if first == second:
            return "untranslated"
        if _mostly_foreign(first, self.scripts[0]) or _mostly_foreign(second, self.scripts[1]):
            return _WRONG_SCRIPT
        shorter, longer = sorted([len(first), len(second) / self.usual_ratio])
        return "far apart in length" if longer > LONGEST_RATIO * shorter + LENGTH_SLACK else None

    def look_swapped(self, pairs: Sequence[Sequence[str]]) -> bool:
        """Whether most are in the wrong scripts as they stand, and in the right ones the other way round."""
        forwards, backwards = (sum(self.fault(*pair[::step]) == _WRONG_SCRIPT for pair in pairs) for step in (1, -1))
        return forwards > len(pairs) / 2 > backwards


def _own_scripts(texts: Iterable[str]) -> frozenset[str]:
    counts = Counter(filter(None, map(_script, "".join(texts))))
    return frozenset(script for script, count in counts.items() if count >= OWN_SCRIPT_SHARE * counts.total())


def _mostly_foreign(text: str, scripts: frozenset[str]) -> bool:
    """Counted in words, so that a long foreign name does not outweigh the few characters of a Chinese sentence."""
    if not scripts or (text.isascii() and "LATIN" in scripts):
        return False
    found = [script for word in text.split() if (script := _script(word[0]))]
    return 2 * sum(script not in scripts for script in found) > len(found)


@cache
def _script(character: str) -> str | None:
    """Python has no table of scripts, but a letter's name begins with its own."""
    if not character.isalpha():
        return None
    script = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "CJK").partition(" ")[0]
    return _WRITTEN_TOGETHER.get(script, script)
