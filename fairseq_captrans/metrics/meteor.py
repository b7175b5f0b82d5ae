"""METEOR 1.5 in the captions' own language, from the jar that pycocoevalcap ships.

pycocoevalcap's wrapper is fixed to English, which stems other languages wrongly, so the jar is called directly.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.meteor import meteor as wrapper

from fairseq_captrans.metrics.java import failure, jar_language, run_java

# The jar's own weights for each kind of match. Of its paraphrase tables, only the English one is shipped.
_STEMMED = {"exact": 1.0, "stem": 0.5}
_WEIGHTS = {
    "en": {"exact": 1.0, "stem": 0.6, "synonym": 0.8, "paraphrase": 0.6},
    "cs": {"exact": 1.0},  # no stemmer, but function words and parameters of its own
    "de": {"exact": 1.0, "stem": 0.8},
    "es": {"exact": 1.0, "stem": 0.8},
    "fr": {"exact": 1.0, "stem": 0.2},
    **dict.fromkeys(["da", "fi", "hu", "it", "nl", "no", "pt", "ro", "ru", "sv", "tr"], _STEMMED),
}


def meteor_modules(language: str) -> dict[str, float]:
    return _WEIGHTS.get(jar_language(language), {"exact": 1.0})


def meteor(captions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> float:
    """The corpus score, times 100, of text that is in plain form already."""
    code, modules = jar_language(language), meteor_modules(language)
    most = max(map(len, references))
    # The jar wants equally many references for every photo. It takes the best one, so repeats change nothing.
    padded = [texts[index % len(texts)] for texts in references for index in range(most)]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "captions"), Path(folder, "references")]
        for file, lines in zip(files, (captions, padded), strict=True):
            file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        arguments = [
            *("-jar", str(Path(wrapper.__file__).with_name(wrapper.METEOR_JAR)), *map(str, files)),
            *("-l", code if code in _WEIGHTS else "other", "-r", str(most)),
            *("-m", " ".join(modules), "-w", " ".join(map(str, modules.values()))),
        ]
        result = run_java(arguments, memory="2G")
    found = re.search(r"^Final score:\s+([\d.E-]+)$", result.stdout, re.MULTILINE)
    if found is None:
        raise failure(result)
    return 100 * float(found[1])
