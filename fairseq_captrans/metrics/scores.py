"""The caption metrics of pycocoevalcap, times 100, over text in plain form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from fairseq_captrans.metrics.meteor import MeteorUnavailable, meteor, meteor_modules
from fairseq_captrans.text.words import plain_words

ByPhoto = dict[int, list[str]]


@dataclass
class Scores:
    photos: int
    values: dict[str, float | None] = field(default_factory=dict)
    """None where a metric cannot be computed; `notes` then says why."""
    notes: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {**self.values, "photos": self.photos, "notes": self.notes}

    def as_table(self) -> str:
        lines = []
        for name, value in self.values.items():
            figure = "-" if value is None else f"{value:.1f}"
            lines.append(f"{name:<8} {figure:>6}  {self.notes.get(name, '')}".rstrip())
        return "\n".join([*lines, f"{'photos':<8} {self.photos:>6}"])


def score_captions(captions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> Scores:
    """Score one caption a photo against all of that photo's references."""
    hypotheses, truths = _plain(captions, references, language)
    scores = Scores(len(captions))
    bleus, _ = Bleu(4).compute_score(truths, hypotheses, verbose=0)
    scores.values |= {f"BLEU-{order}": 100 * float(bleu) for order, bleu in enumerate(bleus, 1)}
    try:
        scores.values["METEOR"] = meteor([line for (line,) in hypotheses.values()], list(truths.values()), language)
        scores.notes["METEOR"] = f"matching: {', '.join(meteor_modules(language))}"
    except MeteorUnavailable as reason:
        scores.values["METEOR"], scores.notes["METEOR"] = None, str(reason)
    scores.values["ROUGE-L"] = 100 * float(Rouge().compute_score(truths, hypotheses)[0])
    if len(captions) > 1:
        scores.values["CIDEr"] = cider(captions, references, language)
    else:
        scores.values["CIDEr"], scores.notes["CIDEr"] = None, "it weighs words across photos, so it needs two or more"
    scores.values["SPICE"], scores.notes["SPICE"] = None, "not computed: it needs Stanford CoreNLP, and English"
    return scores


def cider(captions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> float:
    """CIDEr-D, with document frequencies from `references`."""
    hypotheses, truths = _plain(captions, references, language)
    return 100 * float(Cider().compute_score(truths, hypotheses)[0])


def _plain(captions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> tuple[ByPhoto, ByPhoto]:
    hypotheses, truths = {}, {}
    for photo, (caption, texts) in enumerate(zip(captions, references, strict=True)):
        hypotheses[photo] = [" ".join(plain_words(caption, language))]
        truths[photo] = [" ".join(words) for text in texts if (words := plain_words(text, language))]
    return hypotheses, truths
